"""Sums and maxima."""

from shardplan.jax.builder import Builder
from shardplan.jax.program import Equation


def sum_or_max(builder: Builder, equation: Equation) -> bool:
    dims = [int(dim) for dim in equation.params["axes"]]
    x = builder.read(equation.inputs[0])
    if dims:
        builder.add(equation.primitive.removeprefix("reduce_"), equation, [x], dims=dims)
    else:
        builder.add("reshape", equation, [x])
    return True
