"""What is known of the values that become the graph's constants, without computing them."""

from collections.abc import Hashable

import numpy as np

from shardplan.jax.primitives import ELEMENTWISE, moved_dims
from shardplan.jax.program import Equation, Value, ancestors


class FixedValues:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._identities: dict[Value, int] = {}
        self._varying: dict[Value, frozenset[int]] = {}

    def identity(self, value: Value) -> int:
        """Equal for values that are computed alike, such as each layer's causal mask."""
        self._study(value)
        if value in self._identities:
            return self._identities[value]
        if value.data is None:
            return self._number(value)
        if not value.shape and value.floating:
            return self._number((str(value.dtype), repr(number_in(value))))
        # A table that each layer makes in NumPy is a new array each time.
        plain = isinstance(value.data, np.ndarray | int) or not hasattr(value.data, "sharding")
        contents = np.asarray(value.data).tobytes() if plain else id(value.data)
        return self._identities.setdefault(
            value, self._number((value.shape, str(value.dtype), contents))
        )

    def varying(self, value: Value) -> frozenset[int]:
        self._study(value)
        return self._varying.get(value, _long_dims(value))

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _study(self, value: Value) -> None:
        for equation in ancestors([value], lambda x: x in self._varying or not x.fixed):
            inputs = tuple(self.identity(x) for x in equation.inputs)
            plain = not any(name.endswith(("jaxpr", "branches")) for name in equation.params)
            params = str(equation.params) if plain else equation
            for place, output in enumerate(equation.outputs):
                self._identities[output] = self._number((equation.primitive, params, inputs, place))
                self._varying[output] = self._varying_after(equation, output) & _long_dims(output)

    def _varying_after(self, equation: Equation, output: Value) -> frozenset[int]:
        if equation.primitive == "iota":
            return frozenset([equation.params["dimension"]])
        if equation.primitive in ELEMENTWISE:
            return frozenset().union(*map(self.varying, equation.inputs))
        if (moved := moved_dims(equation)) is not None:
            return frozenset(moved[dim] for dim in self.varying(equation.inputs[0]))
        return _long_dims(output)


def number_in(value: Value) -> float | None:
    """The literal that fills the value, if one does."""
    while equation := value.by("broadcast_in_dim", "convert_element_type"):
        value = equation.inputs[0]
    if value.data is None or value.shape or str(value.dtype).startswith(("complex", "key")):
        return None
    return float(np.asarray(value.data))


def _long_dims(value: Value) -> frozenset[int]:
    return frozenset(dim for dim, length in enumerate(value.shape) if length > 1)
