"""The client of shardplan, the auto-parallel sharding planner.

The API's messages are in `shardplan.v1`, a module for each proto file.
"""

from shardplan.client import Client
from shardplan.errors import BadInputError, NoSolutionError, ShardplanError, UnreachableError
from shardplan.plan_request import PlanOptions, plan_request
from shardplan.solution import Solution

__all__ = [
    "BadInputError",
    "Client",
    "NoSolutionError",
    "PlanOptions",
    "ShardplanError",
    "Solution",
    "UnreachableError",
    "plan_request",
]
