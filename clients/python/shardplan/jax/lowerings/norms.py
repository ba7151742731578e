"""Layer norm and RMS norm, however their statistics are spelt."""

from shardplan.jax.builder import Builder, in_order
from shardplan.jax.fixed_values import number_in
from shardplan.jax.primitives import ELEMENTWISE, moved_dims
from shardplan.jax.program import Equation, Value

_MOST_EQUATIONS = 32


def norm(builder: Builder, root: Equation) -> bool:
    """x * rsqrt(...) or x / sqrt(...), perhaps with x centred, and with a weight on the root."""
    if root.primitive not in ("mul", "div") or root.output.rank < 2:
        return False
    orders = [root.inputs] if root.primitive == "div" else [root.inputs, root.inputs[::-1]]
    for scaled, factor in orders:
        deviation, weight = _without_weight(builder, _source(factor))
        if not deviation.by("sqrt" if root.primitive == "div" else "rsqrt"):
            continue
        x = _source(scaled)
        centring = x.by("sub")
        if centring and x.rank - 1 not in builder.varying(centring.inputs[1]):
            x = _source(centring.inputs[0])
        else:
            centring = None
        if x.fixed or x.shape != root.output.shape or not _made_of_rows([scaled, deviation], x):
            continue
        reads = [builder.read(x)]
        if weight:
            reads.append(builder.read(weight, in_order([x.rank - 1])))
        kind = "layer_norm" if centring else "rms_norm"
        builder.add(kind, root, reads, epsilon=_epsilon(deviation))
        return True
    return False


def _source(value: Value) -> Value:
    while equation := value.by("convert_element_type", "copy", "broadcast_in_dim"):
        if equation.inputs[0].rank != value.rank:
            break
        value = equation.inputs[0]
    return value


def _without_weight(builder: Builder, factor: Value) -> tuple[Value, Value | None]:
    if product := factor.by("mul"):
        for rest, weight in (product.inputs, product.inputs[::-1]):
            if builder.varying(weight) == {factor.rank - 1}:
                return _source(rest), weight
    return factor, None


def _made_of_rows(values: list[Value], x: Value) -> bool:
    """Whether they come from x alone, through sums along its last dimension."""
    found: set[Equation] = set()
    while values:
        value = values.pop()
        equation = value.writer
        if value is x or (value.fixed and not value.random) or equation in found:
            continue
        if equation is None or len(found) == _MOST_EQUATIONS or not _keeps_rows(equation, x):
            return False
        found.add(equation)
        values += equation.inputs
    return any(equation.primitive == "reduce_sum" for equation in found)


def _keeps_rows(equation: Equation, x: Value) -> bool:
    if equation.primitive == "reduce_sum":
        return tuple(equation.params["axes"]) == (x.rank - 1,)
    if (moved := moved_dims(equation)) is not None:
        return all(dim == place for dim, place in moved.items())
    return equation.primitive in ELEMENTWISE


def _epsilon(deviation: Value) -> float:
    shifted = deviation.writer and deviation.writer.inputs[0].by("add")
    numbers = [number_in(x) for x in shifted.inputs] if shifted else []
    return next((number for number in numbers if number), 0.0)
