"""Compares a parallelized model with the eager one."""

import copy
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from shardplan.errors import BadInputError, ShardplanError
from shardplan.torch.model import from_all_stages
from shardplan.torch.parallelizing import parallelize
from shardplan.torch.ranks import together
from shardplan.v1.plan_pb2 import Plan

# A gradient smaller than this share of the largest is mostly rounding, and is measured against it.
_NOISE_FLOOR = 1e-2
_TOLERANCES = {"float32": 2e-4, "bfloat16": 5e-2}


@dataclass(frozen=True)
class Comparison:
    """Errors are the largest difference, relative to the eager model's largest value."""

    plan: Plan
    loss_error: float
    gradient_errors: Mapping[str, float]


def check(
    model: nn.Module,
    example_args: tuple[Any, ...] = (),
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    tolerance: float | None = None,
    **options: Any,
) -> Comparison:
    """Runs one step of a copy of the model eagerly, and of another as `parallelize` would run it.

    Every rank calls this, and needs room for the whole model. It raises ShardplanError if the loss
    or a gradient is off by more than `tolerance`, which by default suits the plan's precision.
    """
    args, kwargs = example_args, example_kwargs or {}
    parallel = parallelize(copy.deepcopy(model), args, kwargs, **options)
    together(lambda: _require_repeatable(parallel.plan))
    loss = parallel.train_step(*args, **kwargs)
    gradients = {name: _whole(parameter.grad) for name, parameter in parallel.named_parameters()}
    expected_loss, expected = together(lambda: _eager_step(copy.deepcopy(model), args, kwargs))
    largest = max((float(g.abs().max()) for g in expected.values() if g is not None), default=0)
    own = {name: _error(g, expected[name], _NOISE_FLOOR * largest) for name, g in gradients.items()}
    errors = ChainMap(*from_all_stages(parallel, own))
    comparison = Comparison(
        parallel.plan, _error(loss, expected_loss, 0), {name: errors[name] for name in expected}
    )
    together(lambda: _require_within(comparison, tolerance))
    return comparison


def _eager_step(
    model: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Tensor, dict[str, Tensor | None]]:
    model.zero_grad()
    output = model(*args, **kwargs)
    loss = output["loss"] if isinstance(output, Mapping) else getattr(output, "loss", output)
    loss.backward()
    return loss.detach(), {name: parameter.grad for name, parameter in model.named_parameters()}


def _require_repeatable(plan: Plan) -> None:
    for op in plan.graph.operators:
        if op.kind == "dropout" or any(
            each.name in ("dropout", "random") and (each.real or each.flag)
            for each in op.attributes
        ):
            raise BadInputError(
                f"{op.name} is random, so two runs cannot be compared; call eval() first"
            )


def _whole(tensor: Tensor | None) -> Tensor | None:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _error(found: Tensor | None, expected: Tensor | None, floor: float) -> float:
    """No gradient is the same as one of zeros."""
    found, expected = (
        torch.zeros(()) if t is None else t.double().cpu() for t in (found, expected)
    )
    difference = (found - expected).abs().max()
    return float(difference / expected.abs().max().clamp(min=floor)) if difference else 0


def _require_within(comparison: Comparison, tolerance: float | None) -> None:
    dtypes = {tensor.dtype for tensor in comparison.plan.graph.tensors}
    tolerance = tolerance or _TOLERANCES["bfloat16" if "bfloat16" in dtypes else "float32"]
    errors = {
        f"the gradient of {name}": error for name, error in comparison.gradient_errors.items()
    }
    for what, error in {"the loss": comparison.loss_error, **errors}.items():
        if not error <= tolerance:  # as NaN is not
            raise ShardplanError(
                f"{what} is off by {error:.2g} of its size; the tolerance is {tolerance:g}"
            )
