"""A request for a plan, from keywords that mirror the command line's flags."""

import mmap
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from shardplan.errors import BadInputError
from shardplan.onnx_weights import Content, is_onnx, without_weights
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.job_pb2 import DESCRIPTOR, Job, LayoutPin, Pins
from shardplan.v1.planning_pb2 import ClusterSource, File, ModelSource, NamedDimension, PlanRequest

AnyPath = str | os.PathLike[str]
Target = Literal["torch", "jax", "mindspore", "megatron", "torchtitan"]


class PlanOptions(TypedDict, total=False):
    """None is the same as leaving a keyword out."""

    global_batch: int | None
    seq_len: int | None
    dims: Mapping[str, int] | None
    inter_node_gbps: float | None
    memory_limit: int | str | None
    headroom: float | None
    runtime: Literal["torch", "megatron"] | None
    attention: Literal["flash", "plain"] | None
    precision: Literal["bf16", "fp16", "fp32"] | None
    optimizer: Literal["adam", "momentum", "sgd"] | None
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
    strategy_files: Sequence[AnyPath] | None
    target: Target | None
    sample: int | None
    threads: int | None


PRECISIONS = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])i?b?|b)?", re.IGNORECASE)


def plan_request(
    model: AnyPath | Graph, cluster: AnyPath | Cluster, **options: Unpack[PlanOptions]
) -> PlanRequest:
    """Reads any files now, since the server opens no path.

    `model` is a config.json, its folder, an ONNX file, a graph file or a Graph. `cluster` is a
    preset such as "h100:2x8", a cluster file or a Cluster.
    """
    if unknown := sorted(options.keys() - PlanOptions.__optional_keys__):
        raise TypeError(f"there is no option {unknown[0]}")
    given: dict[str, Any] = dict(options)
    if given.get("pp") == "auto":
        del given["pp"]
    given["recompute"] = enum_value("Recompute", "recompute", options.get("recompute"))
    given["target"] = enum_value("Target", "target", options.get("target"))
    pins = Pins(**{name: given.get(name) for name in Pins.DESCRIPTOR.fields_by_name})
    pins.layouts.extend(
        LayoutPin(glob=glob, layout=layout) for glob, layout in (options.get("pins") or {}).items()
    )
    return PlanRequest(
        model=_model_source(model, options),
        cluster=cluster_source(cluster, options.get("inter_node_gbps")),
        job=_job(options),
        pins=pins,
        strategy_files=map(read_file, options.get("strategy_files") or ()),
        threads=options.get("threads"),
        sample_seed=options.get("sample"),
    )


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


def cluster_source(cluster: AnyPath | Cluster, gbps: float | None = None) -> ClusterSource:
    if isinstance(cluster, Cluster):
        return ClusterSource(cluster=cluster, inter_node_gbps=gbps)
    if isinstance(cluster, str) and ":" in cluster and not Path(cluster).exists():
        return ClusterSource(preset=cluster, inter_node_gbps=gbps)
    return ClusterSource(file=read_file(cluster), inter_node_gbps=gbps)


def _job(options: PlanOptions) -> Job:
    return Job(
        global_batch=options.get("global_batch"),
        runtime=enum_value("Runtime", "runtime", options.get("runtime")),
        optimizer=enum_value("Optimizer", "optimizer", options.get("optimizer")),
        attention=enum_value("AttentionKernel", "attention", options.get("attention")),
        precision=_choice("precision", options.get("precision"), PRECISIONS),
        memory_limit_bytes=_bytes(options.get("memory_limit")),
        headroom=options.get("headroom"),
    )


def _choice(keyword: str, word: str | None, choices: Mapping[str, str]) -> str | None:
    if word is None:
        return None
    if word.lower() not in choices:
        raise BadInputError(f"{keyword} is {word!r}; choose from {', '.join(choices)}")
    return choices[word.lower()]


def enum_value(enum: str, keyword: str, word: str | None) -> str | None:
    """The name of the value that ends in `word`: "full" is RECOMPUTE_FULL."""
    names = [value.name for value in DESCRIPTOR.enum_types_by_name[enum].values if value.number]
    return _choice(keyword, word, {name.rpartition("_")[2].lower(): name for name in names})


def _bytes(size: int | str | None) -> int | None:
    """GB means GiB, as on a device's data sheet."""
    if not isinstance(size, str):
        return size
    parts = SIZE.fullmatch(size.strip())
    if parts is None:
        raise BadInputError(f"memory_limit is {size!r}; give bytes, or a size such as '70GiB'")
    power = "kmgt".index(parts[2].lower()) + 1 if parts[2] else 0
    return int(float(parts[1]) * 1024**power)
