"""What torch.export would change without a word, and errors that say where in the model."""

import re
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import BackwardCFunction

from shardplan.errors import BadInputError

AUTOCAST_ADVICE = 'remove it, and pass precision="bf16" instead'
DATA_DEPENDENCE_ADVICE = "a plan needs fixed shapes and branches, so use a mask or torch.where"

FRAME = re.compile(r'File "([^"]+)", line (\d+)')
NOT_THE_MODEL = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parent) + "/", "<")

Setting = tuple[str, str]  # a module's path, and the name of its attribute


def settings_of(modules: Mapping[str, nn.Module]) -> dict[Setting, object]:
    """The plain attributes, whose values a capture takes for constants."""
    return {
        (path, name): value
        for path, module in modules.items()
        for name, value in vars(module).items()
        if isinstance(value, int | float | str)
    }


def located(reason: str, module: str, stack_trace: str) -> str:
    """Adds the module, and the last line of the trace that is neither PyTorch's nor ours."""
    frames = FRAME.findall(stack_trace)
    lines = [f"{file}:{line}" for file, line in frames if not file.startswith(NOT_THE_MODEL)]
    places = [f"in {module}"] * bool(module) + [f"at {line}" for line in lines[-1:]]
    return f"{reason} ({', '.join(places)})" if places else reason


def check_capturable(model: nn.Module) -> None:
    for device in ("cpu", "cuda"):
        if torch.is_autocast_enabled(device):
            raise BadInputError(f"autocast is on around the model; {AUTOCAST_ADVICE}")
    for path, module in model.named_modules():
        forwards = (module.forward, module._compiled_call_impl)
        if hasattr(module, "_orig_mod") or any(map(_is_compiled, forwards)):
            raise BadInputError(
                f"{path or 'the model'} has been through torch.compile, which a plan cannot "
                "run; pass the model uncompiled"
            )


def _is_compiled(function: object) -> bool:
    # torch.compiler.disable leaves the first mark too.
    marked = hasattr(function, "_torchdynamo_orig_callable")
    return marked and not getattr(function, "_torchdynamo_disable", False)


@contextmanager
def keeping_state(model: nn.Module) -> Iterator[None]:
    """Refuses a forward pass that assigns to a buffer, and warns of one that changes a number."""
    modules = dict(model.named_modules())
    settings = settings_of(modules)
    before = dict(model.named_buffers(remove_duplicate=False))
    yield
    for name, buffer in model.named_buffers(remove_duplicate=False):
        if name in before and before[name] is not buffer:
            raise BadInputError(changed_state(name))
    for (path, name), value in settings_of(modules).items():
        if settings.get((path, name), value) != value:
            warnings.warn(
                f"shardplan: forward changes {path or 'the model'}.{name}, but a plan runs none of "
                "the model's Python; update a buffer outside the model instead",
                stacklevel=1,
            )


def changed_state(name: str) -> str:
    return (
        f"the model writes to {name}, but only a batch norm's statistics can change in a step; "
        "write to a clone, or update it outside the model"
    )


def check_backward(loss: Tensor, *, will_run: bool) -> None:
    """Export keeps a custom function's forward and would differentiate that instead.

    That trains by wrong gradients, but will do for a graph that is only priced.
    """
    for name in _custom_functions(loss):
        if name == "BackwardHookFunction":
            raise BadInputError("a module has a backward hook, which a plan cannot run; remove it")
        if will_run:
            raise BadInputError(
                f"a gradient flows through the autograd.Function {name}, whose backward "
                "torch.export drops; make it a torch.library.custom_op with register_autograd, "
                "and give it a rule with shardplan.torch.register_rule"
            )
        warnings.warn(
            f"shardplan: the autograd.Function {name} is priced as the operators of its forward; "
            "parallelize cannot train through it",
            stacklevel=1,
        )


def _custom_functions(loss: Tensor) -> list[str]:
    """Those that a gradient passes, but for custom operators, which survive an export."""
    pending, seen = [loss.grad_fn], set()
    while pending:
        node = pending.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        pending.extend(earlier for earlier, _ in node.next_functions)
    custom: list[Any] = [node for node in seen if isinstance(node, BackwardCFunction)]
    names = {node._forward_cls.__name__ for node in custom}
    return sorted(name for name in names if not name.startswith("GeneratedBackwardFor_"))


def export_failure(error: Exception, model: nn.Module) -> BadInputError:
    paths = {id(module): path for path, module in model.named_modules()}
    selves = [id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    running = [paths[each] for each in selves if each in paths]
    kind = type(error).__name__
    if "DataDependent" in kind or "DynamicOutputShape" in kind:
        reason = f"control flow or a shape depends on a tensor's values; {DATA_DEPENDENCE_ADVICE}"
    else:
        summary = str(error).strip().partition("\n")[0]
        reason = f"torch.export cannot trace the model: {kind}: {summary}"
    trace = "".join(traceback.format_tb(error.__traceback__))
    return BadInputError(located(reason, running[-1] if running else "", trace))
