"""Times collectives and kernels on the job's own processes, and has the server fit a cluster."""

import socket
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ProcessGroup
from torch.nn.functional import linear, scaled_dot_product_attention

from shardplan.client import Client
from shardplan.errors import BadInputError
from shardplan.files import AnyPath
from shardplan.keywords import with_checked_keywords
from shardplan.torch.own_cluster import own_cluster, own_device
from shardplan.torch.ranks import from_all, from_rank_zero, together
from shardplan.v1 import calibrate_pb2, layout_pb2
from shardplan.v1.calibrate_pb2 import CollectiveTiming, KernelTiming
from shardplan.v1.cluster_pb2 import Cluster

Work = Callable[[], object]

_ROUNDS = 3
_ROUND_SECONDS = 0.03
_MOST_REPEATS = 1000
_SLOW_SECONDS = 0.1  # after a collective that takes this long, no larger one is tried
_COLLECTIVES = (
    layout_pb2.STEP_KIND_ALL_REDUCE,
    layout_pb2.STEP_KIND_ALL_GATHER,
    layout_pb2.STEP_KIND_REDUCE_SCATTER,
)


@dataclass(frozen=True)
class _Workload:
    """Sizes large enough to reach a device's rates, and to overflow its caches."""

    collective_bytes: tuple[int, ...]
    streamed_elements: int
    matmul_sides: tuple[int, ...]
    attention_sizes: tuple[int, int, int, int]
    dtypes: tuple[str, ...]  # attention takes the first


_ON_CPU = _Workload(
    (1 << 10, 1 << 16, 1 << 20, 1 << 23), 1 << 22, (256, 512), (2, 256, 8, 64), ("float32",)
)
_ON_GPU = _Workload(
    (1 << 10, 1 << 20, 1 << 24, 1 << 27, 1 << 29),
    1 << 26,
    (4096, 8192),
    (2, 4096, 32, 128),
    ("bfloat16", "float32"),
)


@with_checked_keywords
def calibrate(
    cluster: AnyPath | Cluster | None = None,
    *,
    server: str | None = None,
    output: AnyPath | None = None,
) -> Cluster:
    """The cluster with this job's measured rates and delays. Every rank calls this.

    `cluster` gives the size, and what is not measured; by default it is the job's own preset.
    Rank 0 writes the cluster file to `output`. All ranks work at once, as they do in training.
    """
    if not dist.is_initialized():
        raise BadInputError("call torch.distributed.init_process_group before calibrate")
    device = own_device()
    start = cluster or own_cluster(device)
    nodes = _ranks_by_node()
    workload = _ON_CPU if device.type == "cpu" else _ON_GPU
    kernels = list(_time_kernels(workload, device))
    collectives = [
        timing
        for groups, node_count in _groupings(nodes)
        for timing in _time_collectives(groups, node_count, workload, device)
    ]

    def fit() -> bytes:
        with Client(server) as client:
            answer = client.calibrate(
                start, output=output, collectives=collectives, kernels=kernels
            )
        return answer.cluster.SerializeToString()

    return Cluster.FromString(from_rank_zero(fit))


def _ranks_by_node() -> list[list[int]]:
    nodes: dict[str, list[int]] = {}
    for rank, host in enumerate(from_all(socket.gethostname())):
        nodes.setdefault(host, []).append(rank)
    if len(sizes := sorted({len(ranks) for ranks in nodes.values()})) > 1:
        raise BadInputError(f"calibrate needs equally many ranks on each node, not {sizes}")
    return list(nodes.values())


def _groupings(nodes: list[list[int]]) -> Iterator[tuple[list[list[int]], int]]:
    """Ways to part the ranks into groups, each with the number of nodes that a group spans."""
    if len(nodes[0]) > 1:
        yield nodes, 1
    if len(nodes) > 1:
        yield [list(peers) for peers in zip(*nodes, strict=True)], len(nodes)
        if len(nodes[0]) > 1:
            yield [list(range(dist.get_world_size()))], len(nodes)


def _time_collectives(
    groups: list[list[int]], nodes: int, workload: _Workload, device: torch.device
) -> Iterator[CollectiveTiming]:
    group, _ = dist.new_subgroups_by_enumeration(groups)
    assert isinstance(group, ProcessGroup)  # every rank is in one
    ranks = len(groups[0])
    for kind in _COLLECTIVES:
        for size in workload.collective_bytes:
            elements = max(size // (ranks * torch.float32.itemsize), 1) * ranks
            work = together(partial(_collective, kind, elements, group, device))
            seconds = _seconds_of(work, device)
            yield CollectiveTiming(
                kind=kind,
                nodes=nodes,
                ranks_per_node=ranks // nodes,
                bytes=elements * torch.float32.itemsize,
                seconds=seconds,
            )
            if seconds > _SLOW_SECONDS:
                break
    dist.destroy_process_group(group)


def _collective(
    kind: layout_pb2.StepKind, elements: int, group: ProcessGroup, device: torch.device
) -> Work:
    whole = torch.zeros(elements, dtype=torch.float32, device=device)
    part = whole.new_zeros(elements // group.size())
    if kind == layout_pb2.STEP_KIND_ALL_GATHER:
        return partial(dist.all_gather_single, whole, part, group)
    if kind == layout_pb2.STEP_KIND_REDUCE_SCATTER:
        return partial(dist.reduce_scatter_single, part, whole, group=group)
    return partial(dist.all_reduce, whole, group=group)


def _time_kernels(workload: _Workload, device: torch.device) -> Iterator[KernelTiming]:
    add, matmul = calibrate_pb2.KERNEL_KIND_ADD, calibrate_pb2.KERNEL_KIND_MATMUL
    timings = [
        KernelTiming(kind=add, sizes=[1], precision="float32"),
        KernelTiming(kind=add, sizes=[workload.streamed_elements], precision="float32"),
        *(
            KernelTiming(kind=matmul, sizes=[side] * 3, precision=dtype)
            for dtype in workload.dtypes
            for side in workload.matmul_sides
        ),
        KernelTiming(
            kind=calibrate_pb2.KERNEL_KIND_ATTENTION,
            sizes=workload.attention_sizes,
            precision=workload.dtypes[0],
        ),
    ]
    for timing in timings:
        timing.seconds = _seconds_of(together(partial(_kernel, timing, device)), device)
        yield timing


def _kernel(timing: KernelTiming, device: torch.device) -> Work:
    # Zeros would draw less power and run faster. A generator of our own spares the job's seed.
    generator = torch.Generator(device).manual_seed(0)

    def noise(*shape: int) -> Tensor:
        dtype = getattr(torch, timing.precision)
        return torch.rand(shape, generator=generator, dtype=dtype, device=device).sub_(0.5)

    if timing.kind == calibrate_pb2.KERNEL_KIND_ADD:
        first, second, total = (noise(*timing.sizes) for _ in range(3))
        return partial(torch.add, first, second, out=total)
    if timing.kind == calibrate_pb2.KERNEL_KIND_MATMUL:
        rows, columns, contracted = timing.sizes
        return partial(linear, noise(rows, contracted), noise(columns, contracted))
    query, key, value = (noise(*timing.sizes).transpose(1, 2) for _ in range(3))
    return partial(scaled_dot_product_attention, query, key, value, is_causal=True)


def _seconds_of(work: Work, device: torch.device) -> float:
    """For one call on the slowest rank. All ranks get the same figure, and so stay in step."""

    def timed(repeats: int) -> float:
        _slowest(0, device)  # a barrier
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return _slowest((time.perf_counter() - start) / repeats, device)

    work()  # the first call connects, or picks a kernel
    repeats = min(int(_ROUND_SECONDS / timed(1)) + 1, _MOST_REPEATS)
    return statistics.median(timed(repeats) for _ in range(_ROUNDS))


def _slowest(seconds: float, device: torch.device) -> float:
    value = torch.tensor(seconds, dtype=torch.float64, device=device)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return value.item()
