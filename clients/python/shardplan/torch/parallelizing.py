"""From a model to one that runs by a plan, in one call on every rank."""

import hashlib
import math
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import DTensor

from shardplan.client import Client
from shardplan.errors import BadInputError
from shardplan.files import AnyPath
from shardplan.keywords import check_keywords, dtype_for
from shardplan.plan_request import PlanOptions
from shardplan.saved_plan import valid_plan
from shardplan.torch.capture import capture
from shardplan.torch.dtensors import device_mesh
from shardplan.torch.executor.network import open_network
from shardplan.torch.initialization import Init
from shardplan.torch.model import ParallelModel
from shardplan.torch.modes import Modes
from shardplan.torch.own_cluster import own_cluster, own_device
from shardplan.torch.ranks import from_rank_zero, require_same, together
from shardplan.torch.saved_plans import plan_like, precision_for
from shardplan.torch.stages import holders_of, made_whole, stand_ins_for
from shardplan.torch.state import Placement, has_hooks, install, layouts_of
from shardplan.torch.weight_files import Weights
from shardplan.torch.weights import local_weights, weights_digest
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.plan_pb2 import Plan

_PRECISIONS = {"bfloat16": torch.bfloat16, "float32": torch.float32}
_SET_BY_EXAMPLE = ("global_batch", "seq_len")


def parallelize(
    model: nn.Module,
    example_args: tuple[Any, ...] = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    cluster: AnyPath | Cluster | None = None,
    server: str | None = None,
    plan: Plan | AnyPath | None = None,
    device: torch.device | str | None = None,
    weights: Weights | None = None,
    init: Init | None = None,
    batch_dims: Mapping[str, int | None] | None = None,
    sequence_dims: Mapping[str, int | None] | None = None,
    **options: Unpack[PlanOptions],
) -> ParallelModel:
    """Plans the model, and replaces its parameters by shards. Every rank calls this.

    The example has the global batch's shape, and only its shapes and dtypes are read. `options`
    are those of `Client.plan`, but there is no pipeline unless `pp` or `virtual_stages` asks for
    one. If this raises on one rank, it raises on all.
    """
    if not dist.is_initialized():
        raise BadInputError("call torch.distributed.init_process_group before parallelize")
    device = torch.empty(0, device=device or own_device()).device  # with its index
    if device.type == "cuda":
        torch.cuda.set_device(device)  # which object collectives use
    precision = options.pop("precision", None)
    together(lambda: _check_request(model, precision, plan, options))
    if options.get("pp") is None and options.get("virtual_stages") is None:
        options["pp"] = 1  # with a pipeline, a script sees only some of the parameters
    if plan and cluster:
        warnings.warn("shardplan: cluster= is ignored, since plan= has its own", stacklevel=2)
    cluster = cluster or (None if plan else own_cluster(device))
    saved = Plan.FromString(from_rank_zero(lambda: _read(plan, server))) if plan else None
    dtype = _PRECISIONS[dtype_for(precision)] if precision else precision_for(model, saved)
    capture_model = partial(
        capture,
        model,
        example_args,
        example_kwargs,
        dtype=dtype,
        batch_dims=batch_dims,
        sequence_dims=sequence_dims,
    )
    captured = together(capture_model)
    require_same("the model's graph", _digest(captured.graph))
    if weights is None:
        digest = together(lambda: weights_digest(model))
        require_same("the model's weights (seed every rank alike before building it)", digest)

    def ask() -> tuple[bytes, int]:
        with Client(server) as client:
            if saved is not None:
                answer = plan_like(client, captured.graph, saved)
            else:
                assert cluster is not None
                answer = client.plan(captured.graph, cluster, **options)
        _check_plan(answer)
        return answer.SerializeToString(), torch.initial_seed()

    serialized, seed = from_rank_zero(ask)
    chosen = Plan.FromString(serialized)
    holders = together(lambda: holders_of(chosen, captured))
    network = open_network(chosen, device)
    placement = Placement(
        layouts_of(chosen, captured), holders, network.mesh, device_mesh(network.mesh, device)
    )
    regions = placement.regions(model)
    shards = together(
        lambda: local_weights(model, regions, device, weights=weights, init=init, seed=seed)
    )
    # The masters that take the parameters' places may have other dtypes.
    dtypes = {
        t.name: getattr(torch, t.dtype) for t in captured.graph.tensors if t.kind == "parameter"
    }
    whole = made_whole(stand_ins_for(model, placement.absent))
    modes = Modes(model, captured, whole(partial(capture_model, parameter_dtypes=dtypes)))
    parallel = ParallelModel(model, captured, modes, chosen, network, placement, seed)
    together(lambda: install(model, shards, chosen, placement))
    return parallel


def _read(plan: Plan | AnyPath, server: str | None) -> bytes:
    with Client(server) as client:
        return valid_plan(client, plan).SerializeToString()


def _check_request(
    model: nn.Module, precision: str | None, plan: object, options: PlanOptions
) -> None:
    given = sorted(name for name, value in options.items() if value is not None)
    if "compile" in given:
        raise BadInputError(
            "compile: blocks cannot be compiled with torch.compile; they run eagerly"
        )
    check_keywords(parallelize, options)
    if precision is not None and (dtype := dtype_for(precision)) not in _PRECISIONS:
        why = "fp16 needs loss scaling, which a step does not do; " * (dtype == "float16")
        raise BadInputError(f"precision is {precision!r}; {why}choose from bf16, fp32")
    if plan is not None and given:
        raise BadInputError(f"plan= has decided everything, so {given[0]}= cannot be given with it")
    if fixed := [name for name in given if name in _SET_BY_EXAMPLE]:
        raise BadInputError(f"{fixed[0]} is the example's; give an example of that size")
    if options.get("runtime") not in (None, "torch"):
        raise BadInputError("runtime must be torch, since that is what runs the plan")
    if any(isinstance(parameter, DTensor) for parameter in model.parameters()):
        raise BadInputError("the model is sharded already; parallelize a new one")
    for name, parameter in model.named_parameters():
        if has_hooks(parameter):
            raise BadInputError(
                f"{name} has a gradient hook, but will be replaced; register it after parallelize"
            )


def _check_plan(plan: Plan) -> None:
    devices = math.prod(axis.size for axis in plan.device_matrix.axes)
    if devices != dist.get_world_size():
        raise BadInputError(
            f"the plan is for {devices} devices, but the job has {dist.get_world_size()} ranks"
        )
    for warning in plan.warnings:
        warnings.warn(f"shardplan: {warning}", stacklevel=1)


def _digest(graph: Graph) -> str:
    return hashlib.sha256(graph.SerializeToString(deterministic=True)).hexdigest()[:12]
