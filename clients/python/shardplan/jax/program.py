"""A jaxpr as one flat list of equations, with calls inlined and scans unrolled."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

Shape = tuple[int, ...]

LONGEST_UNROLLED_SCAN = 512
_INLINED = {"jit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr", "call": "call_jaxpr"}
_WITH_OWN_DERIVATIVE = ("custom_jvp_call", "custom_vjp_call")


@dataclass(eq=False)
class Value:
    """A *fixed* value is the same for all micro-batches, and no parameter affects it.

    Such are masks of positions, random bits, and the count of the batch's labels.
    """

    shape: Shape
    dtype: Any
    writer: "Equation | None" = None
    data: Any = None  # of a literal or a captured array
    fixed: bool = True
    from_parameters: bool = False
    random: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def floating(self) -> bool:
        return bool(jnp.issubdtype(self.dtype, jnp.floating))

    def by(self, *primitives: str) -> "Equation | None":
        return self.writer if self.writer and self.writer.primitive in primitives else None


@dataclass(eq=False)
class Equation:
    """Inside a function with a derivative of its own it is only planned: its `call` is run."""

    index: int
    primitive: str
    params: Mapping[str, Any]
    inputs: list[Value]
    run: Callable[..., Sequence[Any]]
    scope: str = ""
    has_effects: bool = False
    call: "Equation | None" = None
    outputs: list[Value] = field(default_factory=list)

    @property
    def output(self) -> Value:
        return self.outputs[0]


@dataclass(frozen=True)
class Program:
    arguments: list[Value]
    equations: list[Equation]
    results: list[Value]
    # The unstacks of each scan whose turns all get a gradient, and hand on only their carry.
    layer_stacks: list[list[Equation]]


def flatten(traced: ClosedJaxpr, parameters: int, batched: Container[int]) -> Program:
    """The first arguments are the parameters. `batched` has the places of those with samples."""
    arguments = [
        Value(
            aval.shape,
            aval.dtype,
            fixed=place >= parameters and place not in batched,
            from_parameters=place < parameters,
        )
        for place, aval in enumerate(traced.in_avals)
    ]
    flattener = _Flattener()
    results = flattener.inline(traced, arguments, "")
    return Program(arguments, flattener.equations, results, flattener.layer_stacks)


def ancestors(
    values: Iterable[Value], known: Callable[[Value], bool], *, as_run: bool = False
) -> list[Equation]:
    """In order, the equations that make `values` from those that are `known`."""
    found: set[Equation] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if value.writer is None or known(value):
            continue
        equation = (value.writer.call or value.writer) if as_run else value.writer
        if equation not in found:
            found.add(equation)
            waiting += equation.inputs
    return sorted(found, key=lambda equation: equation.index)


def _bind(eqn: JaxprEqn, *operands: Any) -> Sequence[Any]:
    with eqn.ctx.manager:
        result = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return list(result) if eqn.primitive.multiple_results else [result]


def _unstack(x: Any) -> Sequence[Any]:
    return [lax.squeeze(piece, [0]) for piece in lax.split(x, [1] * x.shape[0])]


def _result(shape: Shape, dtype: Any, inputs: Sequence[Value]) -> Value:
    from_parameters = any(x.from_parameters for x in inputs)
    fixed = all(x.fixed for x in inputs) or not (from_parameters or shape)
    random = any(x.random for x in inputs)
    return Value(shape, dtype, fixed=fixed, from_parameters=from_parameters, random=random)


class _Flattener:
    def __init__(self) -> None:
        self.equations: list[Equation] = []
        self.layer_stacks: list[list[Equation]] = []
        self._call: Equation | None = None

    def inline(self, body: ClosedJaxpr | Jaxpr, inputs: Sequence[Value], scope: str) -> list[Value]:
        closed = body if isinstance(body, ClosedJaxpr) else ClosedJaxpr(body, ())
        jaxpr = closed.jaxpr
        values: dict[Any, Value] = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, data in zip(jaxpr.constvars, closed.consts, strict=True):
            values[var] = Value(var.aval.shape, var.aval.dtype, data=data)

        def read(atom: Any) -> Value:
            if isinstance(atom, Literal):
                aval: Any = atom.aval
                return Value(aval.shape, aval.dtype, data=atom.val)
            return values[atom]

        for eqn in jaxpr.eqns:
            inner = ".".join(filter(None, [scope, *str(eqn.source_info.name_stack).split("/")]))
            outputs = self._equation(eqn, [read(atom) for atom in eqn.invars], inner)
            values.update(zip(eqn.outvars, outputs, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _equation(self, eqn: JaxprEqn, inputs: list[Value], scope: str) -> list[Value]:
        name = eqn.primitive.name
        if name in _INLINED:
            return self.inline(eqn.params[_INLINED[name]], inputs, scope)
        if name == "sharding_constraint":  # the plan's take its place
            return inputs
        if name == "scan" and 0 < eqn.params["length"] <= LONGEST_UNROLLED_SCAN:
            return self._unroll(eqn.params, inputs, scope)
        equation = self._add(name, eqn.params, inputs, partial(_bind, eqn), scope)
        equation.has_effects = bool(eqn.effects)
        avals: list[Any] = [var.aval for var in eqn.outvars]
        outputs = self._write(equation, [(aval.shape, aval.dtype) for aval in avals])
        if name == "random_bits":
            equation.output.random = True
        if name in _WITH_OWN_DERIVATIVE:
            self._look_inside(equation)
        return outputs

    def _look_inside(self, call: Equation) -> None:
        outer = self._call
        self._call = outer or call
        results = self.inline(call.params["call_jaxpr"], call.inputs, call.scope)
        for result, output in zip(results, call.outputs, strict=True):
            output.writer = self._add("copy", {}, [result], lambda x: [x], call.scope)
            output.writer.outputs = [output]
        self._call = outer

    def _unroll(self, params: Mapping[str, Any], inputs: list[Value], scope: str) -> list[Value]:
        shared, carried, length = params["num_consts"], params["num_carry"], params["length"]
        first = carry = [self._carried(x, scope) for x in inputs[shared : shared + carried]]
        start = len(self.equations)
        stacks = [self._layers(x, scope) for x in inputs[shared + carried :]]
        unstacks = [x for x in self.equations[start:] if not x.output.fixed]
        made = {}
        for turn in range(length)[:: -1 if params["reverse"] else 1]:
            operands = [*inputs[:shared], *carry, *(layer(turn) for layer in stacks)]
            results = self.inline(params["jaxpr"], operands, scope)
            carry = [self._carried(x, scope) for x in results[:carried]]
            made[turn] = results[carried:]
        ends = zip(first, carry, strict=True)
        if not made[0] and all(x.from_parameters or y.fixed for x, y in ends):
            self.layer_stacks.append(unstacks)
        for pieces in zip(*(made[turn] for turn in range(length)), strict=True):
            stack = self._add("stack", {"axis": 0}, list(pieces), lambda *x: [jnp.stack(x)], scope)
            carry += self._write(stack, [((length, *pieces[0].shape), pieces[0].dtype)])
        return carry

    def _carried(self, x: Value, scope: str) -> Value:
        """Marks where a layer begins, so that each gets its input in the same arrangement."""
        return self._write(self._add("carry", {}, [x], lambda x: [x], scope), [(x.shape, x.dtype)])[
            0
        ]

    def _layers(self, x: Value, scope: str) -> Callable[[int], Value]:
        """A stack that was cast is cast a layer at a time, so that each layer has its parameter."""
        if (cast := x.by("convert_element_type")) and cast.call is None:
            return partial(self._cast_layer, cast, self._layers(cast.inputs[0], scope))
        unstack = self._add("unstack", {"axis": 0}, [x], _unstack, scope)
        return self._write(unstack, [(x.shape[1:], x.dtype)] * x.shape[0]).__getitem__

    def _cast_layer(self, cast: Equation, layer: Callable[[int], Value], turn: int) -> Value:
        dtype = cast.output.dtype
        again = self._add(
            cast.primitive, cast.params, [layer(turn)], lambda x: [x.astype(dtype)], cast.scope
        )
        return self._write(again, [(cast.output.shape[1:], dtype)])[0]

    def _add(
        self,
        primitive: str,
        params: Mapping[str, Any],
        inputs: list[Value],
        run: Callable[..., Sequence[Any]],
        scope: str,
    ) -> Equation:
        index = len(self.equations)
        self.equations.append(
            Equation(index, primitive, params, inputs, run, scope, call=self._call)
        )
        return self.equations[-1]

    def _write(self, equation: Equation, types: list[tuple[Shape, Any]]) -> list[Value]:
        equation.outputs = [_result(shape, dtype, equation.inputs) for shape, dtype in types]
        for output in equation.outputs:
            output.writer = equation
        return list(equation.outputs)
