"""The two ways in: a Captured for the executor, and a graph file for the command line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import unset_fake_temporarily

from shardplan.errors import BadInputError
from shardplan.files import AnyPath, write_message
from shardplan.keywords import dtype_for, with_checked_keywords
from shardplan.plan_request import Precision
from shardplan.torch.capture.arguments import Arguments
from shardplan.torch.capture.captured import Captured
from shardplan.torch.capture.emit import Emitter, wanted_names
from shardplan.torch.capture.input_dims import DimsByName, InputDims, input_dims
from shardplan.torch.capture.lower import Lowered, lower_model
from shardplan.torch.capture.refusals import check_capturable
from shardplan.torch.capture.tracing import Trace, trace
from shardplan.torch.capture.values import Value
from shardplan.v1.graph_pb2 import Graph


def capture(
    model: nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dtype: torch.dtype | None = None,
    parameter_dtypes: Mapping[str, torch.dtype] | None = None,
    batch_dims: DimsByName | None = None,
    sequence_dims: DimsByName | None = None,
    will_run: bool = True,
) -> Captured:
    """The graph of `model(*args, **kwargs)`, as far as the loss depends on it.

    Only shapes and dtypes are read, so the model and the example may be on any device, meta
    included. `dtype` replaces that of floating parameters and inputs, but not of buffers.
    `parameter_dtypes` replace those of single parameters. Without `will_run`, the graph is only
    good for pricing.
    """
    if not isinstance(args, tuple | list):
        raise BadInputError(f"the example arguments are a {type(args).__name__}; give a tuple")
    check_capturable(model)
    arguments = Arguments(model, args, kwargs or {})
    inputs: Mapping[str, Tensor] = arguments.inputs_of(args, kwargs or {})
    with _default_modes():
        traced = trace(model, arguments, inputs, dtype, parameter_dtypes or {}, will_run=will_run)
        lowered = lower_model(traced.module, traced.placeholders)
        dims = input_dims(traced.inputs, lowered.modules, batch_dims or {}, sequence_dims or {})
        return _assemble(model, arguments, traced, lowered, dims)


@with_checked_keywords
def export(
    model: nn.Module,
    example_args: tuple[Any, ...] = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    output: AnyPath | None = None,
    precision: Precision | None = None,
    batch_dims: DimsByName | None = None,
    sequence_dims: DimsByName | None = None,
) -> Graph:
    """The model's graph, also written to `output` as a graph file if that is given."""
    graph = capture(
        model,
        example_args,
        example_kwargs,
        dtype=None if precision is None else getattr(torch, dtype_for(precision)),
        batch_dims=batch_dims,
        sequence_dims=sequence_dims,
        will_run=False,
    ).graph
    if output is not None:
        write_message(graph, output)
    return graph


@contextmanager
def _default_modes() -> Iterator[None]:
    """The graph must not depend on the caller's grad mode, fake mode or default device."""
    with (
        unset_fake_temporarily(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.device("cpu"),
    ):
        yield


def _assemble(
    model: nn.Module,
    arguments: Arguments,
    traced: Trace,
    lowered: Lowered,
    dims: Mapping[Value, InputDims],
) -> Captured:
    if not lowered.modules:
        raise BadInputError("the loss is not computed from the model's inputs or parameters")
    taken = {value.name for value in [*traced.placeholders, *traced.parameters] if value.name}
    emitter = Emitter(type(model).__name__, taken.union(*traced.parameters.values()))
    for value in traced.inputs:
        emitter.declare_input(value, dims[value])
    for value, aliases in traced.parameters.items():
        emitter.declare_parameter(value, aliases)
    leaf_modules = {path for path, each in model.named_modules() if path and not each._modules}
    operations = {
        emitter.add(operation, name): operation
        for operation, name in wanted_names(lowered, leaf_modules).items()
    }
    emitter.graph.outputs.append(emitter.name_of(lowered.loss))
    return Captured(
        graph=emitter.graph,
        constants=emitter.constants,
        calls={name: each.call for name, each in operations.items() if each.call},
        running_statistics={
            name: each.statistics for name, each in operations.items() if each.statistics
        },
        inputs_of=arguments.inputs_of,
        result_of=traced.result_of,
    )
