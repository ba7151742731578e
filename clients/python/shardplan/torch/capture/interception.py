"""Catches, while the model runs, the gradient semantics that torch.export does not record."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.utils.checkpoint
from torch.overrides import TorchFunctionMode

from shardplan.errors import BadInputError

DATA: Any = torch.Tensor.data


@contextmanager
def intercepting() -> Iterator[None]:
    with _checkpoints_as_calls(), _inference_mode_as_no_grad(), _TensorAttributes():
        yield


class _TensorAttributes(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == DATA.__get__:
            return args[0].detach()
        if function == DATA.__set__:
            raise BadInputError("the model assigns to .data; write x + (new - x).detach() instead")
        if function is torch.Tensor.register_hook:
            raise BadInputError(
                "the model calls register_hook, and a plan runs no hooks; remove it"
            )
        return function(*args, **kwargs or {})


@contextmanager
def _checkpoints_as_calls() -> Iterator[None]:
    """A reentrant checkpoint would be traced as a region without gradients."""
    checkpointed = []

    def call(function: Callable[..., Any], args: Any, kwargs: Any, **_: Any) -> Any:
        checkpointed.append(function)
        return function(*args, **kwargs)

    with patch.object(torch.utils.checkpoint, "_checkpoint_impl", call):
        yield
    if checkpointed:
        warnings.warn(
            "shardplan: the model's activation checkpointing is ignored, as the plan decides what "
            "to recompute; pass recompute= to pin that",
            stacklevel=2,
        )


@contextmanager
def _inference_mode_as_no_grad() -> Iterator[None]:
    """Export records a no-grad region, but not one in inference mode."""
    outside: list[bool] = []

    def enter(region: torch.inference_mode) -> None:
        outside.append(torch.is_grad_enabled())
        torch.set_grad_enabled(not region.mode)

    def leave(*_: Any) -> None:
        torch.set_grad_enabled(outside.pop())

    with patch.multiple(torch.inference_mode, __enter__=enter, __exit__=leave):
        yield
