"""Primitives that treat each element alone."""

import math

from shardplan.attributes import AttributeValue
from shardplan.jax.builder import Builder, Groups, View, dtype_of, in_order
from shardplan.jax.fixed_values import number_in
from shardplan.jax.primitives import ELEMENTWISE
from shardplan.jax.program import Equation, Value

_KINDS = {
    **{name: name for name in ("abs", "cos", "exp", "log", "neg", "rsqrt", "sin", "sqrt", "tanh")},
    **{name: name for name in ("add", "div", "mul", "sub")},
    "add_any": "add",
    "logistic": "sigmoid",
    "stop_gradient": "detach",
}


class Elementwise:
    """A function of one value, such as gelu, is one operator however many primitives it has."""

    def __init__(self) -> None:
        self._origins: dict[Value, Value] = {}

    def lower(self, builder: Builder, equation: Equation) -> bool:
        if equation.primitive not in ELEMENTWISE:
            return False
        output = equation.output
        operands = [x for x in equation.inputs if not x.fixed or builder.varying(x)]
        origins = {self._origins.get(x, x) for x in operands}
        origin = next(iter(origins)) if len(origins) == 1 else None
        if origin is not None and origin.shape == output.shape:
            self._origins[output] = origin
            if len(operands) > 1:
                _pointwise(builder, equation, [origin], "activation")
                return True
        if operands and _changes_nothing(equation):
            view = builder.read(operands[0], spread=True) if operands[0].fixed else None
            view = view or builder.views[operands[0]]
            builder.views[output] = View(view.tensor, output, view.groups)
        elif output.floating and (known := _known_kind(equation)):
            _add(builder, known[0], equation, known[1], **known[2])
        else:
            _pointwise(builder, equation, operands or equation.inputs, equation.primitive)
        return True


def _changes_nothing(equation: Equation) -> bool:
    if equation.primitive == "convert_element_type":
        return bool(equation.inputs[0].dtype == equation.output.dtype)
    if equation.primitive == "add":  # Python's sum() of losses starts from 0
        return not equation.output.shape and 0 in map(number_in, equation.inputs)
    return equation.primitive in ("copy", "name")


def _known_kind(equation: Equation) -> tuple[str, list[Value], dict[str, AttributeValue]] | None:
    inputs = equation.inputs
    numbers = [n if (n := number_in(x)) is not None and math.isfinite(n) else None for x in inputs]
    if equation.primitive in ("add", "mul", "max") and numbers[0] is not None:
        inputs, numbers = inputs[::-1], numbers[::-1]
    match equation.primitive, numbers:
        case "mul", [None, float(factor)]:
            return "scale", inputs[:1], {"factor": factor}
        case "div", [None, float(divisor)] if divisor:
            return "scale", inputs[:1], {"factor": 1 / divisor}
        case "add", [None, float(amount)]:
            return "shift", inputs[:1], {"amount": amount}
        case "sub", [None, float(amount)]:
            return "shift", inputs[:1], {"amount": -amount}
        case "max", [None, 0.0]:
            return "relu", inputs[:1], {}
        case "square" | "integer_pow", _:
            return "pow", inputs, {"exponent": float(equation.params.get("y", 2))}
        case "convert_element_type", _:
            return "cast", inputs, {"dtype": dtype_of(equation.output)}
        case "select_n", [_, _, _] if dtype_of(inputs[0]) == "bool":
            return "where", [inputs[0], inputs[2], inputs[1]], {}
        case name, _ if name in _KINDS:
            return _KINDS[name], inputs, {}
    return None


def _pointwise(builder: Builder, equation: Equation, operands: list[Value], function: str) -> None:
    dtype = dtype_of(equation.output)
    _add(builder, "pointwise", equation, operands, function=function, dtype=dtype)


def _add(
    builder: Builder,
    kind: str,
    equation: Equation,
    operands: list[Value],
    **attributes: AttributeValue,
) -> None:
    order = _order(builder, equation.output, operands)
    varying = set().union(*map(builder.varying, operands))

    def arrangement(x: Value) -> Groups:
        is_bias = len(varying) > 1 and builder.varying(x) == set(order[-1])
        return order[-1:] if is_bias else order if x.rank else ()

    reads = [builder.read(x, arrangement(x), spread=True) for x in operands]
    groups = tuple(group if group[0] in varying else () for group in order)
    builder.add(
        kind, equation, reads, [groups if any(x.rank for x in operands) else ()], **attributes
    )


def _order(builder: Builder, output: Value, operands: list[Value]) -> Groups:
    """That of an operand, so that channels stay first between two convolutions."""
    for operand in operands:
        groups = () if operand.fixed else builder.views[operand].groups
        if sorted(groups) == list(in_order(output.rank)):
            return groups
    return in_order(output.rank)
