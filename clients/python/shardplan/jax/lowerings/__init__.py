"""Turns equations into the graph's operators.

A lowering returns whether it took the equation. A pattern stands for earlier equations too; what
was made of those is dropped later, unless something else reads it.
"""

from collections.abc import Callable

from shardplan.jax.builder import Builder
from shardplan.jax.lowerings import (
    elementwise,
    indexing,
    norms,
    products,
    reductions,
    shapes,
    windows,
)
from shardplan.jax.lowerings.attention import Attentions
from shardplan.jax.program import Equation

Lowering = Callable[[Builder, Equation], bool]

_BY_PRIMITIVE: dict[str, Lowering] = {
    "carry": shapes.carry,
    "concatenate": shapes.concatenate,
    "conv_general_dilated": windows.convolution,
    "dot_general": products.dot_general,
    "gather": indexing.gather,
    "pad": windows.pad,
    "reduce_max": reductions.sum_or_max,
    "reduce_sum": reductions.sum_or_max,
    "reduce_window_max": windows.pool,
    "reduce_window_sum": windows.pool,
    "reshape": shapes.reshape,
    "slice": windows.slice_,
    "split": shapes.split,
    "stack": shapes.stack,
    "unstack": shapes.unstack,
}


def lower(builder: Builder, equations: list[Equation]) -> None:
    """What no lowering takes keeps its own name and has no rule, so the plan replicates it."""
    patterns = (Attentions().lower, norms.norm, shapes.move, elementwise.Elementwise().lower)
    for equation in equations:
        own = _BY_PRIMITIVE.get(equation.primitive)
        lowerings = (*patterns, *([own] if own else []), indexing.along_dims)
        if not any(lowering(builder, equation) for lowering in lowerings):
            reads = [builder.read(x) for x in equation.inputs if 0 not in x.shape]
            builder.add(f"jax.{equation.primitive}", equation, reads)
