"""Families of JAX's primitives."""

from shardplan.jax.program import Equation, Value

ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil
    clamp clz complex conj convert_element_type copy cos cosh digamma div eq erf erf_inv erfc exp
    exp2 expm1 floor ge gt igamma igammac imag integer_pow is_finite le lgamma log log1p logistic
    lt max min mul name ne neg nextafter not or polygamma population_count pow real
    reduce_precision rem round rsqrt select_n shift_left shift_right_arithmetic
    shift_right_logical sign sin sinh sqrt square stop_gradient sub tan tanh xor zeta""".split()  # noqa: SIM905
)


def moved_dims(equation: Equation) -> dict[int, int] | None:
    """Where the input's dimensions go, if it is only transposed, broadcast or squeezed.

    Those of length 1 may be left out.
    """
    match equation.primitive:
        case "carry" if equation.output.fixed:
            return {dim: dim for dim in range(equation.output.rank)}
        case "transpose":
            return {int(dim): place for place, dim in enumerate(equation.params["permutation"])}
        case "broadcast_in_dim":
            shape = equation.inputs[0].shape
            pairs = enumerate(map(int, equation.params["broadcast_dimensions"]))
            return {dim: to for dim, to in pairs if shape[dim] == equation.output.shape[to]}
        case "tile" if _repeats_single_elements(equation):
            return {dim: dim for dim in _long(equation.inputs[0])}
        case "reshape" | "squeeze" if equation.primitive == "squeeze" or _keeps_order(equation):
            before, after = _long(equation.inputs[0]), _long(equation.output)
            if list(before.values()) == list(after.values()):
                return dict(zip(before, after, strict=True))
    return None


def _repeats_single_elements(tile: Equation) -> bool:
    """As for a class token, which makes it a broadcast."""
    return all(1 in pair for pair in zip(tile.inputs[0].shape, tile.params["reps"], strict=True))


def _keeps_order(reshape: Equation) -> bool:
    return reshape.params["dimensions"] is None


def _long(value: Value) -> dict[int, int]:
    return {dim: length for dim, length in enumerate(value.shape) if length > 1}
