"""Runs the whole batch's program on a part of it.

The planner allows micro-batches only where the loss is linear in its sums over the batch, so the
parts' losses add up. Shapes come from a second trace. Literals and fixed values stay the whole
batch's: a mean divides by all samples, and each sample keeps its dropout mask.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax import lax

from shardplan.errors import NoSolutionError
from shardplan.jax.program import Equation, Program, Shape, Value
from shardplan.jax.tracing import Signature, trace

# The parameters of primitives that may count samples. Any other must not change with the batch.
_LENGTHS = ("limit_indices", "new_sizes", "reps", "shape", "slice_sizes")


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
    pairs = zip(program.equations, small.equations, strict=True)
    return MicroBatches(count, ranks, {x: y if _is_resized(x, y) else x for x, y in pairs})


def is_divisible(signature: Signature, program: Program) -> bool:
    """Whether it is the same program for another batch, and gives nothing but the loss."""
    if len(program.results) > 1 or any(equation.has_effects for equation in program.equations):
        return False
    try:
        double, _ = trace(signature, 2 * signature.samples)
    except Exception:  # whatever the function raises for a batch that it was not written for
        return False
    return _alike(double, program, 2) and _parts_line_up(signature, program, double)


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
        if _is_resized(one, other) and not _is_fixed(one) and _settings(one) != _settings(other):
            return False
    return True


def _parts_line_up(signature: Signature, program: Program, double: Program) -> bool:
    """The planner follows the batch from the inputs, so it misses what only has its length.

    Such are noise for each sample, and a parameter that is repeated for each. A micro-batch takes
    its part of them, which is right only if each row stays with its own sample.
    """
    sampled = {x for x in program.arguments if not (x.fixed or x.from_parameters)}
    interleaves = cuts_joined_rows = False
    for one, other in zip(program.equations, double.equations, strict=True):
        if _is_fixed(one):
            continue
        pairs = zip(one.inputs + one.outputs, other.inputs + other.outputs, strict=True)
        dims = {x: _resized_dims(x, y) for x, y in pairs}
        reads = [x for x in one.inputs if dims[x]]
        if sampled.intersection(reads):
            sampled.update(x for x in one.outputs if dims[x])
        elif reads and not all(dims[x] for x in one.outputs):  # rows that met no sample are summed
            return False
        if any(len(x) > 1 for x in dims.values()) or _looks_up_rows(one, dims):
            return False
        cuts_joined_rows |= any(x.fixed and x.shape[dims[x][0]] != signature.samples for x in reads)
        if one.primitive == "reshape" and reads and dims[one.output]:
            before, after = (math.prod(x.shape[: dims[x][0]]) for x in (reads[0], one.output))
            interleaves |= before != after
    return not (interleaves and cuts_joined_rows)


def _looks_up_rows(equation: Equation, dims: dict[Value, list[int]]) -> bool:
    if equation.primitive != "gather":
        return False
    looked_up = equation.params["dimension_numbers"].start_index_map
    return any(dim in looked_up for dim in dims[equation.inputs[0]])


def _resized_dims(value: Value, twin: Value) -> list[int]:
    return [dim for dim in range(value.rank) if value.shape[dim] != twin.shape[dim]]


def _is_resized(one: Equation, other: Equation) -> bool:
    return any(map(_resized_dims, one.inputs + one.outputs, other.inputs + other.outputs))


def _is_fixed(equation: Equation) -> bool:
    return all(x.fixed for x in equation.outputs)


def _settings(equation: Equation) -> dict[str, str]:
    """Such as an exponent, or where a slice starts."""
    return {
        name: str(value)
        for name, value in equation.params.items()
        if name not in _LENGTHS and isinstance(value, int | float | tuple) and name != "branches"
    }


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
