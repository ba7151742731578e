"""dot_general, which einsum and matmul come down to."""

from dataclasses import dataclass

from shardplan.jax.builder import Builder, in_order
from shardplan.jax.program import Equation, Value


@dataclass(frozen=True)
class Side:
    """An operand's dimensions. The output has the stacked ones first, and the free at `places`."""

    value: Value
    stacked: tuple[int, ...]
    contracted: tuple[int, ...]
    free: tuple[int, ...]
    places: tuple[int, ...]


def sides_of(product: Equation) -> tuple[Side, Side]:
    contracted, stacked = product.params["dimension_numbers"]
    sides = []
    place = len(stacked[0])
    for value, summed, shared in zip(product.inputs, contracted, stacked, strict=True):
        free = tuple(dim for dim in range(value.rank) if dim not in (*summed, *shared))
        places = tuple(range(place, place + len(free)))
        sides.append(Side(value, tuple(map(int, shared)), tuple(map(int, summed)), free, places))
        place += len(free)
    return sides[0], sides[1]


def dot_general(builder: Builder, equation: Equation) -> bool:
    """Only the weight's free dimensions are joined, so that batch and sequence stay apart."""
    x, weight = sorted(sides_of(equation), key=lambda side: _likeness_to_weight(builder, side))
    if not x.stacked:
        rows = builder.read(x.value, (*in_order(x.free), x.contracted))
        transposed = weight.contracted < weight.free
        matrix = (weight.contracted, weight.free)[:: 1 if transposed else -1]
        output = (*in_order(x.places), weight.places)
        reads = [rows, builder.read(weight.value, matrix)]
        builder.add("linear", equation, reads, [output], transposed=transposed)
        return True
    outer = x.free[:-1]
    left = (*in_order(x.stacked + outer), x.free[-1:], x.contracted)
    right = (*in_order(weight.stacked), *[()] * len(outer), weight.contracted, weight.free)
    output = (*in_order([*range(len(x.stacked)), *x.places[:-1]]), x.places[-1:], weight.places)
    reads = [builder.read(x.value, left), builder.read(weight.value, right)]
    builder.add("matmul", equation, reads, [output])
    return True


def _likeness_to_weight(builder: Builder, side: Side) -> tuple[bool, int]:
    source = side.value
    while source.writer and len(source.writer.inputs) == 1:
        source = source.writer.inputs[0]
    return source.writer is None and source.from_parameters, -len(side.free)
