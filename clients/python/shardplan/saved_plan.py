"""A plan that was made earlier, as a frontend takes it."""

from shardplan.client import Client
from shardplan.errors import BadInputError
from shardplan.files import AnyPath, load_plan
from shardplan.v1.plan_pb2 import Plan


def valid_plan(client: Client, saved: Plan | AnyPath) -> Plan:
    """The server judges it first, since its messages name a fault's place."""
    verdict = client.verify(saved)
    if not verdict.valid:
        raise BadInputError(f"the plan is not valid: {'; '.join(verdict.faults)}")
    return saved if isinstance(saved, Plan) else load_plan(saved)
