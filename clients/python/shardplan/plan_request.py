"""A request for a plan, from keywords that mirror the command line's flags."""

import mmap
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from shardplan.errors import BadInputError
from shardplan.files import AnyPath
from shardplan.keywords import (
    Size,
    choice,
    dtype_for,
    enum_value,
    size_in_bytes,
    with_checked_keywords,
)
from shardplan.onnx_weights import Content, is_onnx, without_weights
from shardplan.v1 import job_pb2
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.job_pb2 import Job, LayoutPin, Pins
from shardplan.v1.planning_pb2 import ClusterSource, File, ModelSource, NamedDimension, PlanRequest

Target = Literal["torch", "jax", "mindspore", "megatron", "torchtitan"]
Precision = Literal["bf16", "fp16", "fp32", "bfloat16", "float16", "float32"]


class PinOptions(TypedDict, total=False):
    """What is not left to the search."""

    dp: int | None
    tp: int | None
    cp: int | None
    ep: int | None
    pp: int | Literal["auto"] | None
    virtual_stages: int | None
    micro_batch: int | None
    shard_degree: int | None
    zero: int | None
    sequence_parallel: bool | None
    recompute: Literal["none", "selective", "full"] | None
    pins: Mapping[str, str] | None
    target: Target | None


class JobOptions(TypedDict, total=False):
    """What is trained, and how. None is the same as leaving a keyword out."""

    global_batch: int | None
    seq_len: int | None
    dims: Mapping[str, int] | None
    inter_node_gbps: float | None
    memory_limit: Size | None
    headroom: float | None
    runtime: Literal["torch", "megatron"] | None
    attention: Literal["flash", "plain"] | None
    precision: Precision | None
    optimizer: Literal["adam", "momentum", "sgd"] | None
    threads: int | None


class PlanOptions(JobOptions, PinOptions, total=False):
    """None is the same as leaving a keyword out."""

    strategy_files: Sequence[AnyPath] | None
    sample: int | None


@with_checked_keywords
def plan_request(
    model: AnyPath | Graph, cluster: AnyPath | Cluster, **options: Unpack[PlanOptions]
) -> PlanRequest:
    """Reads any files now, since the server opens no path.

    `model` is a config.json, its folder, an ONNX file, a graph file or a Graph. `cluster` is a
    preset such as "h100:2x8", a cluster file or a Cluster.
    """
    return PlanRequest(
        model=_model_source(model, options),
        cluster=cluster_source(cluster, options.get("inter_node_gbps")),
        job=_job(options),
        pins=pins_message(options),
        strategy_files=map(read_file, options.get("strategy_files") or ()),
        threads=options.get("threads"),
        sample_seed=options.get("sample"),
    )


def pins_message(options: PinOptions) -> Pins:
    given: dict[str, Any] = dict(options)
    if isinstance(given.get("pp"), str):
        given["pp"] = choice("pp", given["pp"], {"auto": None})
    given["recompute"] = enum_value(job_pb2.Recompute, "recompute", options.get("recompute"))
    given["target"] = enum_value(job_pb2.Target, "target", options.get("target"))
    pins = Pins(**{name: given.get(name) for name in Pins.DESCRIPTOR.fields_by_name})
    pins.layouts.extend(
        LayoutPin(glob=glob, layout=layout) for glob, layout in (options.get("pins") or {}).items()
    )
    return pins


def read_file(path: AnyPath) -> File:
    return File(name=os.fspath(path), content=Path(path).read_bytes())


def _model_source(model: AnyPath | Graph, options: PlanOptions) -> ModelSource:
    source = ModelSource(
        sequence_length=options.get("seq_len"),
        dimensions=[
            NamedDimension(name=name, length=length)
            for name, length in (options.get("dims") or {}).items()
        ],
    )
    if isinstance(model, Graph):
        source.graph.CopyFrom(model)
    else:
        path = Path(model, "config.json") if Path(model).is_dir() else model
        source.file.CopyFrom(_model_file(path))
    return source


def _model_file(path: AnyPath) -> File:
    """An ONNX model comes without its weights, which are never read."""
    name = os.fspath(path)
    with Path(path).open("rb") as file:
        has_size = os.fstat(file.fileno()).st_size > 0  # unlike a pipe
        content: Content = (
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if has_size else file.read()
        )
    try:
        return File(name=name, content=without_weights(content) if is_onnx(content) else content[:])
    except BadInputError as error:
        raise BadInputError(f"{name}: {error}") from None


def cluster_source(cluster: AnyPath | Cluster | None, gbps: float | None = None) -> ClusterSource:
    """None stands for a plan's own cluster."""
    if cluster is None:
        return ClusterSource(inter_node_gbps=gbps)
    if isinstance(cluster, Cluster):
        return ClusterSource(cluster=cluster, inter_node_gbps=gbps)
    if isinstance(cluster, str) and ":" in cluster and not Path(cluster).exists():
        return ClusterSource(preset=cluster, inter_node_gbps=gbps)
    return ClusterSource(file=read_file(cluster), inter_node_gbps=gbps)


def _job(options: PlanOptions) -> Job:
    precision = options.get("precision")
    return Job(
        global_batch=options.get("global_batch"),
        runtime=enum_value(job_pb2.Runtime, "runtime", options.get("runtime")),
        optimizer=enum_value(job_pb2.Optimizer, "optimizer", options.get("optimizer")),
        attention=enum_value(job_pb2.AttentionKernel, "attention", options.get("attention")),
        precision=None if precision is None else dtype_for(precision),
        memory_limit_bytes=size_in_bytes("memory_limit", options.get("memory_limit")),
        headroom=options.get("headroom"),
    )
