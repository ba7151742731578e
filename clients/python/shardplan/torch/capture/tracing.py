"""Runs torch.export on fake CPU tensors, so that no weight is read and no device is recorded."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export.graph_signature import InputKind

from shardplan.errors import BadInputError
from shardplan.torch.capture.arguments import Arguments, loss_of, result_maker
from shardplan.torch.capture.interception import intercepting
from shardplan.torch.capture.refusals import check_backward, export_failure, keeping_state
from shardplan.torch.capture.values import Value, constant


@dataclass(frozen=True)
class Trace:
    module: fx.GraphModule
    placeholders: list[Value]  # what each of the module's stands for
    inputs: list[Value]
    parameters: dict[Value, list[str]]  # with their other names
    result_of: Callable[[Tensor], Any]


class _LossOnly(nn.Module):
    def __init__(self, model: nn.Module, call: Callable[[tuple[Tensor, ...]], Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.call(inputs)


def trace(
    model: nn.Module,
    arguments: Arguments,
    inputs: Mapping[str, Tensor],
    dtype: torch.dtype | None,
    parameter_dtypes: Mapping[str, torch.dtype],
    *,
    will_run: bool,
) -> Trace:
    named = model.named_parameters(remove_duplicate=False)
    parameters = _declare(named, lambda name: parameter_dtypes.get(name, dtype))
    buffers = _declare(model.named_buffers(remove_duplicate=False), lambda _: None)
    state = {name: value for value, names in (parameters | buffers).items() for name in names}
    values = [_value(name, tensor, dtype) for name, tensor in inputs.items()]
    result_makers = []

    def loss_from(tensors: tuple[Tensor, ...]) -> Tensor:
        with keeping_state(model), intercepting():
            result = arguments.call(model, dict(zip(inputs, tensors, strict=True)))
        result_makers.append(result_maker(result))
        check_backward(loss := loss_of(result), will_run=will_run)
        return loss

    with FakeTensorMode(allow_non_fake_inputs=True):
        fakes = {value: fake_like(value) for value in [*buffers, *values]}
        fakes |= {
            value: nn.Parameter(fake_like(value), value.needs_gradient) for value in parameters
        }
    stand_ins = {name: fakes[value] for name, value in state.items()}
    with _swapped(model, stand_ins), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The tensor attribute.* assigned during export")
        try:
            examples = tuple(fakes[value] for value in values)
            exported = torch.export.export(_LossOnly(model, loss_from), examples, strict=False)
        except BadInputError:
            raise
        except Exception as error:
            raise export_failure(error, model) from error
    aliases = {value: names[1:] for value, names in parameters.items()}
    placeholders = _placeholders(exported, state, values)
    return Trace(exported.graph_module, placeholders, values, aliases, result_makers[0])


def fake_like(value: Value) -> Tensor:
    """To be called in a fake mode."""
    return torch.empty(value.shape, dtype=value.dtype, device="cpu")


def _value(name: str, tensor: Tensor, dtype: torch.dtype | None) -> Value:
    if nn.parameter.is_lazy(tensor):
        raise BadInputError(f"{name} has no shape yet; run the lazy module once first")
    dtype = dtype if dtype and tensor.is_floating_point() else tensor.dtype
    trained = isinstance(tensor, nn.Parameter) and tensor.requires_grad
    return Value(tuple(tensor.shape), dtype, trained, name)


def _declare(
    tensors: Iterator[tuple[str, Tensor]], dtype_of: Callable[[str], torch.dtype | None]
) -> dict[Value, list[str]]:
    """One value for each tensor, with all its names."""
    values: dict[int, Value] = {}
    names: dict[Value, list[str]] = {}
    for name, tensor in tensors:
        value = values.setdefault(id(tensor), _value(name, tensor, dtype_of(name)))
        names.setdefault(value, []).append(name)
    return names


def _placeholders(
    exported: torch.export.ExportedProgram, state: Mapping[str, Value], inputs: list[Value]
) -> list[Value]:
    values = []
    remaining = iter(inputs)
    for spec in exported.graph_signature.input_specs:
        name = (spec.target or "").removeprefix("model.")
        if spec.kind == InputKind.USER_INPUT:
            values.append(next(remaining))
        elif spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
            values.append(state[name])
        else:
            data: Any = exported.constants.get(spec.target or "")
            known = isinstance(data, Tensor) and not isinstance(data, FakeTensor)
            if not known or data.is_meta or data.requires_grad:
                raise BadInputError(
                    f"the model reads {name}, which is neither a parameter, a buffer nor a plain "
                    "constant; register it as a parameter or a buffer"
                )
            values.append(constant(data.cpu()))
    return values


@contextmanager
def _swapped(model: nn.Module, stand_ins: Mapping[str, Tensor]) -> Iterator[None]:
    """Also undoes any attribute that the forward pass sets."""
    with ExitStack() as undo:
        for path, module in model.named_modules():
            prefix = f"{path}." if path else ""
            attributes = vars(module)
            undo.callback(_restore, attributes, dict(attributes))
            for name, attribute in attributes.items():
                if isinstance(attribute, Tensor) and not attribute.is_meta:
                    attributes[name] = attribute.to("cpu", copy=True)  # export may write to it
            for table in ("_parameters", "_buffers"):
                attributes[table] = {key: stand_ins.get(prefix + key) for key in attributes[table]}
        yield


def _restore(attributes: dict[str, Any], saved: Mapping[str, Any]) -> None:
    attributes.clear()
    attributes.update(saved)
