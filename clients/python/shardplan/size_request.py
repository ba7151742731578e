"""A request to size a cluster, from keywords that mirror the command line's flags."""

from collections.abc import Sequence
from typing import Unpack

from shardplan.errors import BadInputError
from shardplan.files import AnyPath
from shardplan.plan_request import JobOptions, PinOptions, plan_request
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.size_pb2 import SizeRequest

USUAL_DEVICES_PER_NODE = 8


class SizeOptions(JobOptions, PinOptions, total=False):
    """None is the same as leaving a keyword out."""

    device: str | None
    devices_per_node: int | None
    cluster: AnyPath | Cluster | None
    nodes: Sequence[int] | None
    max_nodes: int | None


def size_request(model: AnyPath | Graph, **options: Unpack[SizeOptions]) -> SizeRequest:
    device = options.pop("device", None)
    devices = options.pop("devices_per_node", None)
    cluster = options.pop("cluster", None)
    nodes, max_nodes = options.pop("nodes", None), options.pop("max_nodes", None)
    if cluster is None and device is not None:
        cluster = f"{device}:1x{USUAL_DEVICES_PER_NODE if devices is None else devices}"
    elif cluster is None or device is not None or devices is not None:
        raise BadInputError("give either a device, with any devices_per_node, or a cluster")
    # The type checker does not see that those were popped.
    planning = plan_request(model, cluster, **options)  # type: ignore[misc, arg-type]
    return SizeRequest(
        model=planning.model,
        cluster=planning.cluster,
        job=planning.job,
        pins=planning.pins,
        nodes=nodes,
        max_nodes=max_nodes,
        threads=planning.threads,
    )
