"""The graph while it is built: values, each knowing the operation that makes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor

from shardplan.attributes import AttributeValue
from shardplan.torch.capture.captured import ForeignCall, RunningStatistics

Shape = tuple[int, ...]


@dataclass(eq=False)
class Operation:
    kind: str
    inputs: Sequence["Value"]
    attributes: dict[str, AttributeValue]
    outputs: list["Value"] = field(default_factory=list)
    call: ForeignCall | None = None
    statistics: RunningStatistics | None = None
    # Of a pointwise operation: the name of its function, and its arguments with the scalars.
    function: str = ""
    arguments: Sequence[Any] = ()


@dataclass(frozen=True, eq=False)
class Value:
    """Has a name (an input, parameter or buffer), or data (a constant), or an operation."""

    shape: Shape
    dtype: torch.dtype
    needs_gradient: bool = False
    name: str | None = None
    data: Tensor | None = field(default=None, repr=False)
    operation: Operation | None = field(default=None, repr=False)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def made_by(self, *kinds: str) -> Operation | None:
        return self.operation if self.operation and self.operation.kind in kinds else None


def operate(
    kind: str,
    inputs: Sequence[Value | None],
    outputs: Sequence[tuple[Sequence[int], torch.dtype]],
    **attributes: AttributeValue | None,
) -> Operation:
    """Inputs and attributes that are None are left out."""
    given = [value for value in inputs if value is not None]
    operation = Operation(kind, given, {k: v for k, v in attributes.items() if v is not None})
    gradient = kind != "detach" and any(value.needs_gradient for value in given)
    operation.outputs = [
        Value(tuple(shape), dtype, gradient and dtype.is_floating_point, operation=operation)
        for shape, dtype in outputs
    ]
    return operation


def apply(
    kind: str,
    inputs: Sequence[Value | None],
    shape: Sequence[int],
    /,
    **attributes: AttributeValue | None,
) -> Value:
    """An operation with one output, of its first input's dtype."""
    assert inputs[0] is not None
    return operate(kind, inputs, [(shape, inputs[0].dtype)], **attributes).outputs[0]


def constant(data: Tensor) -> Value:
    """Keeps one slice of each dimension along which `data` is uniform, and expands that.

    So a constant made at the batch's length does not have that length built in.
    """
    shape = tuple(data.shape)
    if data.numel() == 0:
        return Value(shape, data.dtype, data=data)
    for dim in sorted(range(data.dim()), key=data.stride):
        first = data.narrow(dim, 0, 1)
        if data.stride(dim) == 0 or torch.equal(data, first.expand_as(data)):
            data = first
    data = data.clone(memory_format=torch.contiguous_format)
    kept = Value(tuple(data.shape), data.dtype, data=data)
    return kept if kept.shape == shape else apply("expand", [kept], shape)


def filled(shape: Sequence[int], number: float, dtype: torch.dtype) -> Value:
    return constant(torch.tensor(number, dtype=dtype).expand(tuple(shape)))


def unexpanded(value: Value) -> Value:
    """The smallest value known to broadcast to this one. It has the same rank."""
    expansion = value.made_by("expand")
    return expansion.inputs[0] if expansion else value


def data_of(value: Value) -> Tensor | None:
    """A view of a constant's data at its full shape."""
    data = unexpanded(value).data
    return None if data is None else data.expand(value.shape)


def number_of(operand: Value | float) -> float | None:
    """The one number that fills a scalar or a uniform constant."""
    if not isinstance(operand, Value):
        return operand
    data = unexpanded(operand).data
    return data.item() if data is not None and data.numel() == 1 else None


def broadcast_shape(shapes: Iterable[Shape]) -> Shape:
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(reversed([max(column) if all(column) else 0 for column in columns]))


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def leaves_of(arguments: Any, kind: type) -> list[Any]:
    """The instances of `kind` in nested lists, in order."""
    if isinstance(arguments, list | tuple):
        return [leaf for argument in arguments for leaf in leaves_of(argument, kind)]
    return [arguments] if isinstance(arguments, kind) else []


def map_leaves(arguments: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(arguments, list | tuple):
        return [map_leaves(argument, kind, change) for argument in arguments]
    return change(arguments) if isinstance(arguments, kind) else arguments
