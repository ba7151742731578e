"""Names what was lowered, and writes it as a Graph."""

from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor

from shardplan.attributes import attribute_messages
from shardplan.errors import BadInputError
from shardplan.torch.capture.input_dims import InputDims
from shardplan.torch.capture.lower import Lowered
from shardplan.torch.capture.values import Operation, Value, dtype_name
from shardplan.v1 import graph_pb2
from shardplan.v1.graph_pb2 import Graph

DTYPES = ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64")
PLUMBING = ("reshape", "transpose", "expand", "cast", "detach")


class Emitter:
    """`graph` grows as tensors are declared and operations added."""

    def __init__(self, name: str, taken: set[str]) -> None:
        self.graph = Graph(format_version=1, name=name)
        self.constants: dict[str, Tensor] = {}
        self._taken = set(taken)
        self._uses: Counter[str] = Counter()
        self._names: dict[Value, str] = {}
        self._constant_names: dict[tuple[object, ...], str] = {}

    def declare_input(self, value: Value, dims: InputDims) -> None:
        tensor = self._declare(value, value.name or "", "input")
        if dims.batch is None:
            tensor.no_batch_dim = True
        else:
            tensor.batch_dim = dims.batch
        if dims.sequence is None:
            tensor.no_sequence_dim = True
        else:
            tensor.sequence_dim = dims.sequence

    def declare_parameter(self, value: Value, aliases: list[str]) -> None:
        tensor = self._declare(value, value.name or "", "parameter")
        tensor.frozen = not value.needs_gradient
        tensor.aliases.extend(aliases)

    def add(self, operation: Operation, wanted_name: str) -> str:
        inputs = [self.name_of(value) for value in operation.inputs]
        name = self._unique(wanted_name)
        outputs = [name]
        if len(operation.outputs) > 1:
            outputs = [self._unique(f"{name}.{index}") for index in range(len(operation.outputs))]
        for value, output in zip(operation.outputs, outputs, strict=True):
            self._declare(value, output, "activation")
        attributes = attribute_messages(operation.attributes)
        self.graph.operators.add(
            name=name, kind=operation.kind, inputs=inputs, outputs=outputs, attributes=attributes
        )
        return name

    def name_of(self, value: Value) -> str:
        """Declares a buffer or a constant when it is first read."""
        if value in self._names:
            return self._names[value]
        if value.data is None:
            return self._declare(value, value.name or "", "constant").name
        contents = value.data.reshape(-1).view(torch.uint8).numpy().tobytes()
        key = (value.shape, value.dtype, contents)
        if key not in self._constant_names:
            name = self._declare(value, self._unique("constant"), "constant").name
            self._constant_names[key] = name
            self.constants[name] = value.data
        return self._names.setdefault(value, self._constant_names[key])

    def _declare(self, value: Value, name: str, kind: str) -> graph_pb2.Tensor:
        dtype = dtype_name(value.dtype)
        if dtype not in DTYPES:
            raise BadInputError(f"{name} is {dtype}; a graph can hold {', '.join(DTYPES)}")
        if 0 in value.shape:
            raise BadInputError(f"{name} has the shape {list(value.shape)}, with no elements")
        self._names[value] = name
        return self.graph.tensors.add(name=name, kind=kind, shape=value.shape, dtype=dtype)

    def _unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._taken.add(name)
        return name


def wanted_names(lowered: Lowered, leaf_modules: set[str]) -> Mapping[Operation, str]:
    """`mlp.mul`, or the bare path for the one thing that a leaf module does.

    Repeats are numbered within a module and a kind, so a dropout that is off renames nothing.
    """
    work: dict[str, set[str]] = {}
    for operation, module in lowered.modules.items():
        if operation.kind not in PLUMBING:
            work.setdefault(module, set()).add(operation.kind)
    names = {}
    for operation, module in lowered.modules.items():
        word = operation.function.strip("_") or operation.kind.rpartition(".")[2]
        if module in leaf_modules and work.get(module) == {operation.kind}:
            names[operation] = module
        else:
            names[operation] = f"{module}.{word}" if module else word
    return names
