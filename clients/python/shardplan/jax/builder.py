"""Collects the graph's operators, and remembers which values of the program they stand for."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp

from shardplan.attributes import AttributeValue
from shardplan.jax.fixed_values import FixedValues
from shardplan.jax.program import Equation, Shape, Value

# For each dimension of a tensor, the dimensions of a value that it joins, major first.
# Along the value's other dimensions all elements are equal.
Groups = tuple[tuple[int, ...], ...]

_DTYPES = ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64")


@dataclass(eq=False)
class Tensor:
    name: str
    shape: Shape
    dtype: str
    kind: str = "activation"


@dataclass(frozen=True)
class View:
    """A tensor of the graph, as a value of the program."""

    tensor: Tensor
    value: Value
    groups: Groups


@dataclass(eq=False)
class Operator:
    """One without an equation only arranges an operand, and has no views."""

    name: str
    kind: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    attributes: dict[str, AttributeValue]
    equation: Equation | None = None
    reads: list[View] = field(default_factory=list)
    writes: list[View] = field(default_factory=list)


def in_order(dims: Sequence[int] | int) -> Groups:
    return tuple((dim,) for dim in (range(dims) if isinstance(dims, int) else dims))


def shape_of(value: Value, groups: Groups) -> Shape:
    return tuple(math.prod(value.shape[dim] for dim in group) for group in groups)


def dtype_of(value: Value) -> str:
    """The graph's nearest: it only sizes tensors."""
    if str(value.dtype) in _DTYPES:
        return str(value.dtype)
    size = value.dtype.itemsize
    if jnp.issubdtype(value.dtype, jnp.inexact):
        return "bfloat16" if size <= 2 else "float64"
    return "uint8" if size == 1 else "int32" if size <= 4 else "int64"


class Builder:
    """Transposes and broadcasts only change a value's view, until a reader needs another order."""

    def __init__(self, samples: int, readers: dict[Value, list[Equation]]) -> None:
        self.samples = samples
        self.readers = readers
        self.operators: list[Operator] = []
        self.views: dict[Value, View] = {}
        self.fixed = FixedValues()
        self._constants: dict[Hashable, Tensor] = {}
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()

    def declare(self, value: Value, name: str, kind: str) -> Tensor:
        tensor = Tensor(self.unique(name), value.shape, dtype_of(value), kind)
        self.views[value] = View(tensor, value, in_order(value.rank))
        return tensor

    def varying(self, value: Value) -> set[int]:
        """The dimensions along which its elements may differ."""
        if value.fixed:
            return set(self.fixed.varying(value))
        return {d for group in self.views[value].groups for d in group if value.shape[d] > 1}

    def read(self, value: Value, groups: Groups | None = None, *, spread: bool = False) -> View:
        """In that arrangement. With `spread`, it has length 1 where it is only broadcast."""
        groups = in_order(value.rank) if groups is None else groups
        varying = self.varying(value)
        # A dimension that joins several is either whole or broadcast.
        if spread:
            groups = tuple(group if varying.intersection(group) else () for group in groups)
        apart = in_order([dim for group in groups for dim in group if value.shape[dim] > 1])
        held = tuple(group if group[0] in varying else () for group in apart)
        if held == apart:
            return View(self._arranged(value, groups), value, groups)
        whole = self.helper("expand", [self._arranged(value, held)], shape_of(value, apart))
        return View(self._reshaped(whole, shape_of(value, groups)), value, groups)

    def add(
        self,
        kind: str,
        equation: Equation,
        reads: Sequence[View],
        groups: Sequence[Groups] | None = None,
        /,
        **attributes: AttributeValue,
    ) -> None:
        """An operator that writes the equation's outputs, arranged as `groups`."""
        word = kind.rpartition(".")[2]
        if kind == "pointwise":
            word = equation.primitive
        name = self.unique(f"{equation.scope}.{word}".lstrip("."))
        writes = []
        for place, value in enumerate(equation.outputs):
            arranged = in_order(value.rank) if groups is None else groups[place]
            own = name if len(equation.outputs) == 1 else self.unique(f"{name}.{place}")
            writes.append(
                View(Tensor(own, shape_of(value, arranged), dtype_of(value)), value, arranged)
            )
            self.views[value] = writes[-1]
        inputs, outputs = ([view.tensor for view in views] for views in (reads, writes))
        self.operators.append(
            Operator(name, kind, inputs, outputs, attributes, equation, list(reads), writes)
        )

    def helper(self, kind: str, inputs: list[Tensor], shape: Shape, **attributes: Any) -> Tensor:
        name = self.unique(attributes.get("function", kind))
        output = Tensor(name, shape, attributes.get("dtype", inputs[0].dtype))
        self.operators.append(Operator(name, kind, inputs, [output], attributes))
        return output

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name

    def _arranged(self, value: Value, groups: Groups) -> Tensor:
        shape = shape_of(value, groups)
        if value.fixed:
            return self._fixed(value, shape, groups)
        view = self.views[value]
        now, wanted = (
            [dim for group in arrangement for dim in group if value.shape[dim] > 1]
            for arrangement in (view.groups, groups)
        )
        tensor = view.tensor
        if now != wanted:
            tensor = self._reshaped(tensor, shape_of(value, in_order(now)))
            order = [now.index(dim) for dim in wanted]
            tensor = self.helper(
                "transpose", [tensor], shape_of(value, in_order(wanted)), order=order
            )
        return self._reshaped(tensor, shape)

    def _reshaped(self, tensor: Tensor, shape: Shape) -> Tensor:
        return tensor if tensor.shape == shape else self.helper("reshape", [tensor], shape)

    def _fixed(self, value: Value, shape: Shape, groups: Groups) -> Tensor:
        """Random numbers for each sample are drawn where they are needed, shard by shard."""
        dtype = dtype_of(value)
        if value.random and self.samples in shape:
            blank = self.helper("expand", [self._constant("seed", (), "bool")], shape)
            return self.helper(
                "pointwise", [blank], shape, function="random", dtype=dtype, random=True
            )
        return self._constant((self.fixed.identity(value), groups), shape, dtype)

    def _constant(self, key: Hashable, shape: Shape, dtype: str) -> Tensor:
        if key not in self._constants:
            self._constants[key] = Tensor(self.unique("constant"), shape, dtype, "constant")
        return self._constants[key]
