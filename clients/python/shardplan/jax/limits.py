"""The plans that JAX cannot express."""

import math
from collections.abc import Iterator
from typing import NoReturn

from shardplan.errors import NoSolutionError
from shardplan.jax.layouts import cuts_of
from shardplan.v1.job_pb2 import RUNTIME_MEGATRON
from shardplan.v1.plan_pb2 import Plan
from shardplan.v1.program_pb2 import Stage


def refuse(part: str) -> NoReturn:
    raise NoSolutionError(f"jax cannot run {part}")


def check_expressible(plan: Plan) -> None:
    degrees = plan.degrees
    if len(plan.stages) > 1:
        refuse(f"a pipeline, and the plan has {len(plan.stages)} stages")
    if plan.job.runtime == RUNTIME_MEGATRON:
        refuse("a plan for the megatron runtime")
    if degrees.ep > 1:
        refuse(f"the dispatch of tokens to experts, and the plan has ep {degrees.ep}")
    samples = degrees.dp * degrees.micro_batch
    if samples * plan.micro_batches != plan.job.global_batch:
        refuse(
            f"a short micro-batch: dp {degrees.dp} x micro-batch {degrees.micro_batch} does not "
            f"divide the batch of {plan.job.global_batch}"
        )
    if samples == 1 and plan.micro_batches > 1:
        refuse("micro-batches of one sample in all")
    stage = plan.stages[0]
    sizes = {axis.name: axis.size for axis in plan.device_matrix.axes}
    for name, layout in (*_arguments(stage), *_intermediates(plan)):
        if any(cut not in sizes for cuts in cuts_of(layout) for cut in cuts):
            refuse(f"the layout {layout} of {name}: a PartitionSpec has no local factors")
    shapes = {x.name: x.shape for x in plan.graph.tensors if x.kind != "constant"}
    for name, layout in _arguments(stage):
        for length, cuts in zip(shapes.get(name, ()), cuts_of(layout), strict=False):
            if length % (parts := math.prod(sizes[cut] for cut in cuts)):
                refuse(f"the layout {layout} of {name}: {parts} devices do not divide {length}")


def _arguments(stage: Stage) -> Iterator[tuple[str, str]]:
    for loaded in stage.loaded:
        yield loaded.tensor, loaded.layout
    for x in stage.parameters:
        yield from ((x.tensor, layout) for layout in (x.stored, x.gradient, x.optimizer))


def _intermediates(plan: Plan) -> Iterator[tuple[str, str]]:
    for block in plan.stages[0].blocks:
        yield from ((use.tensor, use.layout) for use in block.uses)
        yield from ((x.op, output.layout) for x in block.instructions for output in x.outputs)
