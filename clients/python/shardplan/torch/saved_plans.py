"""Applies a plan that was made earlier to a captured graph."""

import math
import warnings
from typing import cast

import torch
from torch import nn

from shardplan.client import Client
from shardplan.errors import BadInputError
from shardplan.plan_request import PlanOptions
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.job_pb2 import RUNTIME_MEGATRON, Optimizer, Recompute
from shardplan.v1.plan_pb2 import Plan


def precision_for(model: nn.Module, saved: Plan | None) -> torch.dtype | None:
    """That of a plan of this model's own graph, where it replaced the parameters' dtypes."""
    if saved is None or saved.graph.name != type(model).__name__:
        return None
    planned = {getattr(torch, t.dtype) for t in saved.graph.tensors if t.kind == "parameter"}
    own = {parameter.dtype for parameter in model.parameters()}
    return planned.pop() if len(planned) == 1 and planned != own else None


def plan_like(client: Client, graph: Graph, saved: Plan) -> Plan:
    """The saved plan itself, if it is this graph's.

    One made from a config.json has other operators, which need not compute what the model does.
    So the captured graph is planned again with its degrees.
    """
    _check_fits_model(saved, graph)
    degrees = saved.degrees
    # Any plan shows the graph as the server rewrites and sizes it, and a random one is quickest.
    sizes = PlanOptions(dp=degrees.dp, pp=degrees.pp, micro_batch=degrees.micro_batch)
    probe = client.plan(graph, saved.cluster, **sizes | PlanOptions(sample=0))
    if (probe.graph.tensors, probe.graph.operators) == (saved.graph.tensors, saved.graph.operators):
        return saved
    warnings.warn(
        "shardplan: the plan is of another graph, so only its degrees are kept", stacklevel=1
    )
    options = _options_of(saved)
    if saved.classic:
        options |= PlanOptions(tp=degrees.tp, sequence_parallel=degrees.sequence_parallel)
        return client.estimate(graph, saved.cluster, **options)
    return client.plan(graph, saved.cluster, **options)


def _options_of(plan: Plan) -> PlanOptions:
    degrees = plan.degrees
    options = PlanOptions(
        dp=degrees.dp,
        cp=degrees.cp,
        ep=degrees.ep,
        pp=degrees.pp,
        virtual_stages=degrees.virtual_stages,
        micro_batch=degrees.micro_batch,
        shard_degree=degrees.shard_degree if degrees.shard_degree > 1 else None,
        zero=degrees.zero if degrees.HasField("zero") else None,
        memory_limit=plan.estimate.memory_limit_bytes,
    )
    words = {
        "recompute": degrees.recompute and Recompute.Name(degrees.recompute),
        "optimizer": plan.job.optimizer and Optimizer.Name(plan.job.optimizer),
    }
    named = {key: name.rpartition("_")[2].lower() for key, name in words.items() if name}
    return options | cast(PlanOptions, named)


def _check_fits_model(plan: Plan, graph: Graph) -> None:
    if plan.job.runtime == RUNTIME_MEGATRON:
        raise BadInputError("the plan was made for the megatron runtime; make one for torch")
    planned, captured = _parameter_shapes(plan.graph), _parameter_shapes(graph)
    if planned != captured:
        counts = [sum(map(math.prod, shapes)) for shapes in (planned, captured)]
        raise BadInputError(
            f"the plan is for another model, with {counts[0]:,} parameters in {len(planned)} "
            f"tensors; this one has {counts[1]:,} in {len(captured)}"
        )
    inputs = [tensor for tensor in graph.tensors if tensor.kind == "input"]
    batch = next((t.shape[t.batch_dim] for t in inputs if t.HasField("batch_dim")), 1)
    sequence = next((t.shape[t.sequence_dim] for t in inputs if t.HasField("sequence_dim")), 0)
    if (plan.job.global_batch, plan.sequence_length) != (batch, sequence):
        raise BadInputError(
            f"the plan is for {plan.job.global_batch} samples of length {plan.sequence_length}, "
            f"but the example has {batch} of length {sequence}"
        )


def _parameter_shapes(graph: Graph) -> list[list[int]]:
    return sorted(list(tensor.shape) for tensor in graph.tensors if tensor.kind == "parameter")
