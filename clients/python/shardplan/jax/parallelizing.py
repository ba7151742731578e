"""From a loss function to one that runs by a plan."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import jax

from shardplan.client import Client
from shardplan.errors import BadInputError
from shardplan.files import AnyPath, write_message
from shardplan.jax.capture import Captured, capture
from shardplan.jax.limits import check_expressible
from shardplan.jax.own_cluster import own_cluster
from shardplan.jax.parallel import Parallel
from shardplan.jax.tracing import DimsByName, signature_of
from shardplan.keywords import check_keywords, with_checked_keywords
from shardplan.plan_request import PlanOptions
from shardplan.saved_plan import valid_plan
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.plan_pb2 import Plan

_NOT_OPTIONS = {
    "global_batch": "global_batch is the example's; give an example of that size",
    "seq_len": "seq_len is the example's; give an example of that size",
    "precision": "precision is the function's own; cast inside it, or give params in that dtype",
}


def parallelize(
    loss_fn: Callable[..., Any],
    params: Any,
    *batch: Any,
    cluster: AnyPath | Cluster | None = None,
    devices: Sequence[Any] | None = None,
    server: str | None = None,
    plan: Plan | AnyPath | None = None,
    has_aux: bool = False,
    batch_dims: DimsByName | None = None,
    sequence_dims: DimsByName | None = None,
    **options: Unpack[PlanOptions],
) -> Parallel:
    """Plans `loss_fn(params, *batch)`, for `devices` or else all of JAX's.

    The arguments are pytrees of arrays or ShapeDtypeStructs, with the global batch. Only their
    shapes and dtypes are read. `options` are those of `Client.plan`.
    """
    _check_options(options, plan, cluster)
    devices = jax.devices() if devices is None else devices
    signature = signature_of(loss_fn, params, batch, batch_dims or {}, has_aux)
    captured = capture(signature, sequence_dims or {})
    with Client(server) as client:
        if plan is None:
            options["target"] = "jax"
            options["attention"] = options.get("attention") or "plain"  # XLA keeps the scores
            chosen = client.plan(captured.graph, cluster or own_cluster(devices), **options)
        else:
            chosen = valid_plan(client, plan)
            _check_saved_plan(client, chosen, captured)
    for warning in chosen.warnings:
        warnings.warn(f"shardplan: {warning}", stacklevel=2)
    return Parallel(captured, chosen, devices)


@with_checked_keywords
def export(
    loss_fn: Callable[..., Any],
    params: Any,
    *batch: Any,
    output: AnyPath | None = None,
    has_aux: bool = False,
    batch_dims: DimsByName | None = None,
    sequence_dims: DimsByName | None = None,
) -> Graph:
    """The function's graph, also written to `output` as a graph file if that is given."""
    signature = signature_of(loss_fn, params, batch, batch_dims or {}, has_aux)
    graph = capture(signature, sequence_dims or {}).graph
    if output is not None:
        write_message(graph, output)
    return graph


def _check_options(options: PlanOptions, plan: object, cluster: object) -> None:
    check_keywords(parallelize, options)
    given = sorted(
        name for name, value in {**options, "cluster": cluster}.items() if value is not None
    )
    if plan is not None and given:
        raise BadInputError(f"plan= has decided everything, so {given[0]}= cannot be given with it")
    if fixed := [name for name in given if name in _NOT_OPTIONS]:
        raise BadInputError(_NOT_OPTIONS[fixed[0]])
    if options.get("target") not in (None, "jax"):
        raise BadInputError("target must be jax, since that is what runs the plan")


def _check_saved_plan(client: Client, saved: Plan, captured: Captured) -> None:
    check_expressible(saved)
    if saved.job.global_batch != captured.signature.samples:
        raise BadInputError(
            f"the plan is for {saved.job.global_batch} samples, but the example has "
            f"{captured.signature.samples}"
        )
    # Any plan shows the graph as the server rewrites and sizes it, and a random one is quickest.
    sizes = PlanOptions(dp=saved.degrees.dp, pp=1, micro_batch=saved.degrees.micro_batch, sample=0)
    probe = client.plan(captured.graph, saved.cluster, **sizes)
    if _outline(probe.graph) != _outline(saved.graph):
        raise BadInputError(
            "the plan is of another graph; plan the one that shardplan.jax.export gives"
        )


def _outline(graph: Graph) -> tuple[object, ...]:
    tensors = [(x.name, x.kind, x.dtype, list(x.shape)) for x in graph.tensors]
    return tensors, [(x.name, x.kind, list(x.inputs)) for x in graph.operators]
