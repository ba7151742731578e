"""Turns a program's steps into operations, by the first way that each step has.

In order: fold it into a constant, use its lowering, lower a rewrite of it in simpler operators,
call it elementwise, lower PyTorch's decomposition of it, or leave it foreign.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, fx
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from shardplan.errors import BadInputError
from shardplan.torch.capture import lowerings
from shardplan.torch.capture.folding import fold
from shardplan.torch.capture.lowerings.elementwise import pointwise_call
from shardplan.torch.capture.lowerings.foreign import foreign, has_rule
from shardplan.torch.capture.lowerings.shapes import cast
from shardplan.torch.capture.program import GIVEN, REFUSED, UNRECORDED_WRITE, Step, pure_program
from shardplan.torch.capture.refusals import DATA_DEPENDENCE_ADVICE, located
from shardplan.torch.capture.registry import Call
from shardplan.torch.capture.schemas import aten, is_elementwise, split_arguments
from shardplan.torch.capture.tracing import fake_like
from shardplan.torch.capture.values import Operation, Value, filled, leaves_of, map_leaves

AS_STRIDED = aten.as_strided.default


@dataclass(frozen=True)
class Lowered:
    loss: Value
    modules: dict[Operation, str]  # what the loss depends on, in order, and each one's module


def lower_model(module: fx.GraphModule, inputs: Sequence[Value]) -> Lowered:
    program = pure_program(module, inputs)
    values: dict[Step, Any] = {}
    modules: dict[Operation, str] = {}
    for step in program.steps:
        try:
            values[step] = _lower_step(step, values)
        except BadInputError as error:
            raise BadInputError(located(str(error), step.module, step.stack_trace)) from None
        for value in leaves_of(values[step], Value):
            _place(value, step.module, modules)
    loss = values[program.results[0]]
    live = {loss.operation}
    for operation in reversed(modules):
        if operation in live:
            live.update(value.operation for value in operation.inputs)
            _count_batches(operation, program.counters)
    return Lowered(loss, {each: module for each, module in modules.items() if each in live})


def _place(value: Value, module: str, modules: dict[Operation, str]) -> None:
    if value.operation and value.operation not in modules:
        for operand in value.operation.inputs:
            _place(operand, module, modules)
        modules[value.operation] = module


def _count_batches(operation: Operation, counters: set[str]) -> None:
    if operation.statistics:
        counter = operation.statistics.mean.removesuffix("running_mean") + "num_batches_tracked"
        if counter in counters:
            operation.statistics = replace(operation.statistics, count=counter)


def _lower_step(step: Step, values: dict[Step, Any]) -> Any:
    arguments = map_leaves(step.arguments, Step, values.__getitem__)
    if _depends_on_data(step.example):
        raise BadInputError(
            f"a number or a shape is read from a tensor's values; {DATA_DEPENDENCE_ADVICE}"
        )
    if step.op is operator.getitem:
        return arguments[0][arguments[1]]
    if step.op == GIVEN:
        return arguments[0]
    if step.op == REFUSED:
        raise BadInputError(arguments[0])
    if step.op == UNRECORDED_WRITE:
        if arguments[0].needs_gradient:
            raise BadInputError(
                "a tensor that has a gradient is written to under no_grad or through detach; "
                "write x + (new - x).detach() instead"
            )
        return arguments[1]
    example = step.example
    if isinstance(example, Tensor) and example.numel() == 0:
        return filled(example.shape, 0, example.dtype)
    result = _lower_call(Call(step.op, arguments, example))
    if not isinstance(example, Tensor):
        return result
    (value,) = leaves_of(result, Value)
    assert value.shape == example.shape, f"{step.op} gave {value.shape}, not {example.shape}"
    return cast(value, example.dtype)


def _depends_on_data(example: Any) -> bool:
    shapes = [list(tensor.shape) for tensor in leaves_of(example, Tensor)]
    symbols = (torch.SymInt, torch.SymFloat, torch.SymBool)
    return any(leaves_of([example, shapes], symbol) for symbol in symbols)


def _lower_call(call: Call) -> Any:
    if has_rule(call.op):
        return foreign(call)
    lowering = lowerings.find(call.op)
    if not (lowering and lowering.keeps_constants_small) and (folded := fold(call)) is not None:
        return folded
    if lowering and (result := lowering.function(call, *call.arguments)) is not None:
        return _lower_traced(*_traced(result, call)) if callable(result) else result
    if is_elementwise(call.op):
        return pointwise_call(call)
    # A complex result is refused by its dtype, which says more than its decomposition's writes.
    is_complex = isinstance(call.example, Tensor) and call.example.is_complex()
    if not is_complex and (decomposition := _decomposition(call.op)):
        module, operands = _traced(decomposition, call)
        targets = [
            node.target for node in module.graph.nodes if isinstance(node.target, OpOverload)
        ]
        if not any(op.namespace == "prims" or op in (call.op, AS_STRIDED) for op in targets):
            return _lower_traced(module, operands)
    return foreign(call)


def _decomposition(op: OpOverload) -> Callable[..., Any] | None:
    composite = op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    function = op.decompose if composite else decomposition_table.get(op)
    if function is None:
        return None

    def decompose(*arguments: Any) -> Any:
        args, kwargs = split_arguments(op, arguments)
        if not composite:
            return function(*args, **kwargs)
        with torch._C.DisableTorchFunction():  # or the tracer sees the operator itself again
            return function(*args, **kwargs)

    return decompose


def _traced(function: Callable[..., Any], call: Call) -> tuple[fx.GraphModule, list[Value]]:
    """`function` takes the call's arguments, with tensors for values."""

    def with_operands(*tensors: Tensor) -> Any:
        remaining = iter(tensors)
        return function(*map_leaves(call.arguments, Value, lambda _: next(remaining)))

    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = [fake_like(value) for value in call.operands]
        return make_fx(with_operands, pre_dispatch=True)(*fakes), call.operands


def _lower_traced(module: fx.GraphModule, operands: Sequence[Value]) -> Any:
    program = pure_program(module, operands)
    values: dict[Step, Any] = {}
    for step in program.steps:
        values[step] = _lower_step(step, values)
    return map_leaves(program.results, Step, values.__getitem__)
