"""From a loss function to a Graph."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from shardplan.attributes import attribute_messages
from shardplan.errors import BadInputError
from shardplan.jax.builder import Builder, Operator, Tensor, View
from shardplan.jax.lowerings import lower
from shardplan.jax.micro_batches import is_divisible
from shardplan.jax.program import Equation, Program, Value, ancestors
from shardplan.jax.tracing import Argument, DimsByName, Signature, checked_dims, trace
from shardplan.v1 import graph_pb2
from shardplan.v1.graph_pb2 import Graph


@dataclass(frozen=True)
class Captured:
    signature: Signature
    program: Program
    results: Any  # their tree
    graph: Graph
    operators: dict[str, Operator]
    # For each argument. A parameter that is scanned over has one for each layer, and an input
    # without samples has none.
    tensors: list[list[View]]


def capture(signature: Signature, sequence_dims: DimsByName) -> Captured:
    program, results = trace(signature, signature.samples)
    loss = program.results[0]
    if not loss.from_parameters:
        raise BadInputError("the loss does not depend on params")
    equations = ancestors([loss], lambda value: value.fixed)
    readers: dict[Value, list[Equation]] = defaultdict(list)
    for equation in equations:
        for value in equation.inputs:
            readers[value].append(equation)
    if not any(readers[x] for x in program.arguments if not (x.fixed or x.from_parameters)):
        raise BadInputError("the loss applies params to no samples, so there is no batch to split")
    builder = Builder(signature.samples, readers)
    arguments = list(zip(signature.arguments, program.arguments, strict=True))
    layered = _layered(program, readers)
    tensors = [
        _declare(builder, argument, value, value in layered) for argument, value in arguments
    ]
    lower(builder, equations)

    output = builder.read(loss).tensor
    if not is_divisible(signature, program):
        # What is not linear in the loss tells the planner that a step has one micro-batch.
        output = builder.helper(
            "pointwise", [output], (), function="whole_batch", dtype=output.dtype
        )
    operators = _needed(builder.operators, output)

    name = getattr(signature.loss_fn, "__name__", "loss")
    graph = Graph(format_version=1, name=name, outputs=[output.name])
    given = checked_dims("sequence_dims", sequence_dims, {x.name: x.type for x in signature.inputs})
    for argument, views in zip(signature.arguments, tensors, strict=True):
        for view in views:
            message = _write_tensor(graph, view.tensor)
            if argument.batch_dim is not None:
                sequence = given.get(argument.name, _sequence_dim(argument, view.value, equations))
                _write_dims(message, argument.batch_dim, sequence)
    _write_operators(graph, operators)
    return Captured(signature, program, results, graph, {x.name: x for x in operators}, tensors)


def _layered(program: Program, readers: dict[Value, list[Equation]]) -> set[Value]:
    """The parameters that become one for each layer.

    An array has one sharding, so these are only the stacks of layers that the planner folds.
    """
    found: set[Value] = set()
    for unstacks in program.layer_stacks:
        stacks = {x.inputs[0]: x for x in unstacks if x in readers[x.inputs[0]]}
        own = all(
            stack.writer is None and stack.from_parameters and readers[stack] == [unstack]
            for stack, unstack in stacks.items()
        )
        if own and sum(stack.rank > 2 for stack in stacks) > 1:
            found.update(stacks)
    return found


def _declare(builder: Builder, argument: Argument, value: Value, layered: bool) -> list[View]:
    if value.fixed:
        return []
    if layered:
        layers = builder.readers[value][0].outputs
        for place, layer in enumerate(layers):
            builder.declare(layer, f"{argument.name}.{place}", "parameter")
        return [builder.views[layer] for layer in layers]
    builder.declare(value, argument.name, "parameter" if value.from_parameters else "input")
    return [builder.views[value]]


def _needed(operators: list[Operator], output: Tensor) -> list[Operator]:
    wanted, needed = {output}, []
    for operator in reversed(operators):
        if wanted.intersection(operator.outputs):
            wanted.update(operator.inputs)
            needed.append(operator)
    return needed[::-1]


def _sequence_dim(argument: Argument, value: Value, equations: list[Equation]) -> int | None:
    """An image's is its height. The last dimension of any other floating input holds features."""
    if value.rank < (3 if value.floating else 2):
        return None
    for equation in equations:
        if equation.primitive == "conv_general_dilated" and equation.inputs[0].shape == value.shape:
            return int(equation.params["dimension_numbers"].lhs_spec[2])
    return 1 if argument.batch_dim == 0 else 0


def _write_tensor(graph: Graph, tensor: Tensor) -> graph_pb2.Tensor:
    return graph.tensors.add(
        name=tensor.name, kind=tensor.kind, shape=tensor.shape, dtype=tensor.dtype
    )


def _write_dims(message: graph_pb2.Tensor, batch: int, sequence: int | None) -> None:
    message.batch_dim = batch
    if sequence is None:
        message.no_sequence_dim = True
    else:
        message.sequence_dim = sequence


def _write_operators(graph: Graph, operators: list[Operator]) -> None:
    constants = dict.fromkeys(x for op in operators for x in op.inputs if x.kind == "constant")
    for tensor in [*constants, *(x for operator in operators for x in operator.outputs)]:
        _write_tensor(graph, tensor)
    for operator in operators:
        graph.operators.add(
            name=operator.name,
            kind=operator.kind,
            inputs=[tensor.name for tensor in operator.inputs],
            outputs=[tensor.name for tensor in operator.outputs],
            attributes=attribute_messages(operator.attributes),
        )
