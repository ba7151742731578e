"""Operators that treat each element alone. They work on operands as they were before an expand."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from shardplan.attributes import AttributeValue
from shardplan.torch.capture.captured import ForeignCall
from shardplan.torch.capture.lowerings.foreign import runner
from shardplan.torch.capture.lowerings.shapes import cast, expand
from shardplan.torch.capture.registry import Call, lowers, rewrites
from shardplan.torch.capture.schemas import aten, flat_arguments, is_random, name_of
from shardplan.torch.capture.values import (
    Shape,
    Value,
    apply,
    broadcast_shape,
    dtype_name,
    filled,
    leaves_of,
    map_leaves,
    number_of,
    operate,
    unexpanded,
)

Operand = Value | float


def _common_shape(operands: Sequence[Value]) -> Shape:
    return broadcast_shape(value.shape for value in operands)


def elementwise(
    kind: str, operands: Sequence[Value], dtype: torch.dtype, **attributes: AttributeValue
) -> Value:
    small = [unexpanded(value) for value in operands]
    operation = operate(kind, small, [(_common_shape(small), dtype)], **attributes)
    return expand(operation.outputs[0], _common_shape(operands))


def pointwise(
    op: OpOverload, args: Sequence[Any], dtype: torch.dtype, *, keep_expanded: bool = False
) -> Value:
    """An elementwise call of `op` itself, for a function that has no kind of its own.

    `keep_expanded` is for a function that does not broadcast its operands.
    """
    arguments = flat_arguments(op, args, {})
    shape = _common_shape(leaves_of(arguments, Value))
    if not keep_expanded and not is_random(op):  # each element gets a draw of its own
        arguments = map_leaves(arguments, Value, unexpanded)
    operands = leaves_of(arguments, Value)
    shown = ["_" if isinstance(each, Value) else repr(each) for each in arguments]
    operation = operate(
        "pointwise",
        operands,
        [(_common_shape(operands), dtype)],
        function=f"{name_of(op).strip('_')}({', '.join(shown)})",
        dtype=dtype_name(dtype),
        random=is_random(op) or None,
    )
    operation.call = ForeignCall(runner(op, arguments), is_random(op))
    operation.function, operation.arguments = name_of(op), arguments
    return expand(operation.outputs[0], shape)


def pointwise_call(call: Call) -> Value:
    return pointwise(call.op, call.arguments, call.dtype)


def as_value(operand: Operand, dtype: torch.dtype) -> Value:
    return cast(operand, dtype) if isinstance(operand, Value) else filled((), operand, dtype)


def scale(x: Value, factor: float) -> Value:
    return x if factor == 1 else elementwise("scale", [x], x.dtype, factor=float(factor))


def shift(x: Value, amount: float) -> Value:
    return x if amount == 0 else elementwise("shift", [x], x.dtype, amount=float(amount))


def binary(kind: str, a: Operand, b: Operand, dtype: torch.dtype) -> Value:
    return elementwise(kind, [as_value(a, dtype), as_value(b, dtype)], dtype)


def where(condition: Value, a: Operand, b: Operand, dtype: torch.dtype) -> Value:
    operands = [cast(condition, torch.bool), as_value(a, dtype), as_value(b, dtype)]
    if (always := number_of(condition)) is not None:
        return expand(operands[1 if always else 2], _common_shape(operands))
    return elementwise("where", operands, dtype)


def _finite_number(operand: Operand, dtype: torch.dtype) -> float | None:
    """What an attribute can stand for. Integer arithmetic takes no real attributes."""
    number = number_of(operand)
    usable = number is not None and dtype.is_floating_point and math.isfinite(number)
    return number if usable else None


@lowers("add", "sub", "rsub")
def _add(call: Call, a: Operand, b: Operand, alpha: float) -> Value | None:
    dtype, name = call.dtype, name_of(call.op)
    if dtype == torch.bool or (alpha != 1 and not dtype.is_floating_point):
        return None
    if name == "rsub":
        a, b = b, a
    sign = 1 if name == "add" else -1
    if (number := _finite_number(b, dtype)) is not None:
        result = shift(as_value(a, dtype), sign * alpha * number)
    elif (number := _finite_number(a, dtype)) is not None:
        result = shift(scale(as_value(b, dtype), sign * alpha), number)
    else:
        result = binary("add" if sign == 1 else "sub", a, scale(as_value(b, dtype), alpha), dtype)
    return expand(result, call.shape)


@lowers("mul")
def _mul(call: Call, a: Operand, b: Operand) -> Value | None:
    for x, other in ((a, b), (b, a)):
        if (number := _finite_number(other, call.dtype)) is not None:
            return expand(scale(as_value(x, call.dtype), number), call.shape)
    return None if call.dtype == torch.bool else binary("mul", a, b, call.dtype)


@lowers("div", "true_divide")
def _div(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Value | None:
    if rounding is not None:
        return None
    if number := _finite_number(b, call.dtype):
        return expand(scale(as_value(a, call.dtype), 1 / number), call.shape)
    return binary("div", a, b, call.dtype)


@lowers("pow.Tensor_Scalar", "square")
def _pow(call: Call, x: Value, exponent: float = 2) -> Value | None:
    if _finite_number(exponent, call.dtype) is None:
        return None
    return elementwise("pow", [cast(x, call.dtype)], call.dtype, exponent=float(exponent))


@lowers(
    "neg", "abs", "exp", "log", "sqrt", "rsqrt", "sin", "cos", "tanh", "sigmoid", "relu", "silu"
)
def _unary(call: Call, x: Value) -> Value:
    return elementwise(name_of(call.op), [cast(x, call.dtype)], call.dtype)


@lowers("gelu")
def _gelu(call: Call, x: Value, approximate: str) -> Value:
    return elementwise("gelu", [x], x.dtype, approximate=approximate)


@lowers("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def _where(call: Call, condition: Value, a: Operand, b: Operand) -> Value:
    return where(condition, a, b, call.dtype)


@lowers("masked_fill")
def _masked_fill(call: Call, x: Value, mask: Value, filling: Operand) -> Value:
    return where(mask, filling, x, call.dtype)


@lowers("__and__.Tensor", "bitwise_and.Tensor", "logical_and")
def _and(call: Call, a: Value, b: Value) -> Value | None:
    if a.dtype != torch.bool or b.dtype != torch.bool:
        return None
    for x, other in ((a, b), (b, a)):
        if number_of(other):
            return expand(x, call.shape)
    return pointwise(aten.logical_and.default, [a, b], torch.bool)


@lowers("min.other", "max.other")
def _extreme(call: Call, a: Value, b: Value) -> Value:
    op = aten.minimum if name_of(call.op) == "min" else aten.maximum
    return pointwise(op.default, [a, b], call.dtype)


@lowers("detach", keeps_constants_small=True)
def _detach(call: Call, x: Value) -> Value:
    return elementwise("detach", [x], x.dtype) if x.needs_gradient else x


@lowers("dropout")
def _dropout(call: Call, x: Value, probability: float, training: bool) -> Value:
    if not training or probability == 0:
        return x
    if probability == 1:
        return scale(x, 0)
    return apply("dropout", [x], x.shape, probability=float(probability))


@rewrites("tril", keeps_constants_small=True)
def _tril(x: Tensor, diagonal: int) -> Tensor:
    return _keep(x, torch.arange(x.shape[-2])[:, None] + diagonal >= torch.arange(x.shape[-1]))


@rewrites("triu", keeps_constants_small=True)
def _triu(x: Tensor, diagonal: int) -> Tensor:
    return _keep(x, torch.arange(x.shape[-2])[:, None] + diagonal <= torch.arange(x.shape[-1]))


def _keep(x: Tensor, kept: Tensor) -> Tensor:
    return x & kept if x.dtype == torch.bool else torch.where(kept, x, 0)
