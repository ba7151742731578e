"""Primitives that rearrange elements."""

from shardplan.jax.builder import Builder, Groups, View, in_order
from shardplan.jax.primitives import moved_dims
from shardplan.jax.program import Equation


def move(builder: Builder, equation: Equation) -> bool:
    moved = moved_dims(equation)
    if moved is None:
        return False
    view = builder.views[equation.inputs[0]]
    groups = tuple(tuple(moved[dim] for dim in group if dim in moved) for group in view.groups)
    builder.views[equation.output] = View(view.tensor, equation.output, groups)
    return True


def carry(builder: Builder, equation: Equation) -> bool:
    view = builder.read(equation.inputs[0])
    builder.views[equation.output] = View(view.tensor, equation.output, view.groups)
    return True


def reshape(builder: Builder, equation: Equation) -> bool:
    x, order = equation.inputs[0], equation.params["dimensions"]
    builder.add("reshape", equation, [builder.read(x, in_order(order or x.rank))])
    return True


def concatenate(builder: Builder, equation: Equation) -> bool:
    dim = int(equation.params["dimension"])
    builder.add(
        "concat", equation, [builder.read(x) for x in equation.inputs if x.shape[dim]], dim=dim
    )
    return True


def split(builder: Builder, equation: Equation) -> bool:
    lengths = [int(length) for length in equation.params["sizes"]]
    dim = int(equation.params["axis"])
    builder.add("split", equation, [builder.read(equation.inputs[0])], dim=dim, lengths=lengths)
    return True


def stack(builder: Builder, equation: Equation) -> bool:
    dim = int(equation.params["axis"])
    reads = [builder.read(x, _with_new_dim(x.rank, dim)) for x in equation.inputs]
    builder.add("concat", equation, reads, dim=dim)
    return True


def unstack(builder: Builder, equation: Equation) -> bool:
    if equation.output in builder.views:  # the layers of a parameter are parameters
        return True
    dim = int(equation.params["axis"])
    groups = [_with_new_dim(x.rank, dim) for x in equation.outputs]
    builder.add("split", equation, [builder.read(equation.inputs[0])], groups, dim=dim)
    return True


def _with_new_dim(rank: int, dim: int) -> Groups:
    return (*in_order(range(dim)), (), *in_order(range(dim, rank)))
