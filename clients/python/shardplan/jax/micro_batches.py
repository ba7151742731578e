"""Runs the whole batch's program on a part of it.

The planner allows micro-batches only where the loss is linear in its sums over the batch, so the
parts' losses add up. Shapes come from a second trace. Literals and fixed values stay the whole
batch's: a mean divides by all samples, and each sample keeps its dropout mask.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import lax

from shardplan.errors import NoSolutionError
from shardplan.jax.program import Equation, Program, Shape, Value
from shardplan.jax.tracing import Signature, trace


@dataclass(frozen=True)
class MicroBatches:
    count: int
    ranks: int
    twins: dict[Equation, Equation]

    def part(self, whole: Any, shape: Shape, index: Any) -> Any:
        """Each data-parallel rank takes its part from the samples that it holds."""
        for dim, length in enumerate(shape):
            if whole.shape[dim] != length:
                before, after = whole.shape[:dim], whole.shape[dim + 1 :]
                apart = whole.reshape(*before, self.ranks, self.count, -1, *after)
                piece = lax.dynamic_index_in_dim(apart, index, dim + 1, keepdims=False)
                whole = piece.reshape(*before, length, *after)
        return whole


def micro_batches(signature: Signature, program: Program, count: int, ranks: int) -> MicroBatches:
    small, _ = trace(signature, signature.samples // count)
    if not _alike(program, small, count):
        raise NoSolutionError(
            f"jax: the loss traces differently for a micro-batch of {signature.samples // count} "
            f"samples; pass dp={ranks}, micro_batch={signature.samples // ranks}"
        )
    return MicroBatches(count, ranks, dict(zip(program.equations, small.equations, strict=True)))


def is_divisible(signature: Signature, program: Program) -> bool:
    """Whether it is the same program for another batch, and gives nothing but the loss."""
    if len(program.results) > 1 or any(equation.has_effects for equation in program.equations):
        return False
    try:
        double, _ = trace(signature, 2 * signature.samples)
    except Exception:  # whatever the function raises for a batch that it was not written for
        return False
    return _alike(double, program, 2)


def _alike(large: Program, small: Program, ratio: int) -> bool:
    if len(large.equations) != len(small.equations):
        return False
    for one, other in zip(large.equations, small.equations, strict=True):
        if _wiring(one) != _wiring(other):
            return False
        pairs = list(zip(one.inputs + one.outputs, other.inputs + other.outputs, strict=True))
        for x, y in pairs:
            if any(a not in (b, b * ratio) for a, b in zip(x.shape, y.shape, strict=True)):
                return False
        if one.call and not one.call.output.fixed and _sees_batch_length(one, pairs):
            return False
    return True


def _wiring(equation: Equation) -> tuple[Any, ...]:
    inputs = [(x.writer and x.writer.index, x.rank) for x in equation.inputs]
    return equation.primitive, inputs, [x.rank for x in equation.outputs]


def _sees_batch_length(equation: Equation, pairs: list[tuple[Value, Value]]) -> bool:
    """A function with its own derivative runs as traced, so it must treat each sample alone."""
    literals = [(x.data, y.data) for x, y in pairs if x.data is not None and not x.shape]
    if any(np.asarray(a).tobytes() != np.asarray(b).tobytes() for a, b in literals):
        return True
    resized = [x.shape != y.shape for x, y in pairs]
    reads, writes = any(resized[: len(equation.inputs)]), all(resized[len(equation.inputs) :])
    return reads != writes and equation.primitive != "broadcast_in_dim"
