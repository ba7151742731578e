"""Checkpoints in torch.distributed.checkpoint's format, which any plan can resume.

One holds `model` and `optimizer`, as PyTorch's `get_state_dict` names their contents, and
`steps_taken`. Every rank calls these functions, with a folder that all ranks share.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from torch.distributed.checkpoint._nested_dict import unflatten_state_dict
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.filesystem import FileSystemReader
from torch.distributed.checkpoint.metadata import Metadata, TensorStorageMetadata
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer

from shardplan.errors import BadInputError, ShardplanError
from shardplan.files import AnyPath
from shardplan.torch.model import from_all_stages
from shardplan.torch.ranks import together
from shardplan.torch.weights import require_fit

Group = dict[str, Any]  # of an optimizer's parameters

# The plain scalars in PyTorch's optimizers. For a scalar parameter, shape cannot tell them apart.
_COUNTERS = {"step", "mu_product", "eta", "mu"}


def save(model: nn.Module, optimizer: Optimizer | None, path: AnyPath) -> None:
    """Each rank writes its shards. Neither the model nor the optimizer changes."""
    groups = _groups_of_all_stages(model, optimizer)
    contents = together(lambda: _contents(model, optimizer, groups))
    with _explained(f"cannot write the checkpoint {path}"):
        state_dict_saver.save(contents, checkpoint_id=path)


def load(model: nn.Module, optimizer: Optimizer | None, path: AnyPath) -> None:
    """Loads in place, whatever plan and number of ranks wrote the checkpoint.

    One that does not fit is refused before anything changes. The optimizer need not have stepped.
    """
    metadata = together(lambda: _read_metadata(path))
    names = {name for stage in from_all_stages(model, list(model.state_dict())) for name in stage}
    weights = together(lambda: _model_targets(model, names, metadata))
    rest = _read(together(lambda: _other_targets(model, optimizer, metadata)), path)
    saved = unflatten_state_dict(rest, metadata.planner_data)
    if optimizer is not None:
        groups = _groups_of_all_stages(model, optimizer)
        together(lambda: _require_same_groups(groups, saved["optimizer"]["param_groups"]))
        optimizer.load_state_dict(_numbered(model, optimizer, saved["optimizer"]))
    _read(weights, path)
    if "steps_taken" in saved and hasattr(model, "steps_taken"):
        model.steps_taken = saved["steps_taken"]


def _contents(
    model: nn.Module, optimizer: Optimizer | None, groups: Sequence[Group]
) -> dict[str, Any]:
    contents = {"model": model.state_dict(), "steps_taken": getattr(model, "steps_taken", 0)}
    if optimizer is not None:
        names = [name for group in _names_by_group(model, optimizer) for name in group]
        state = {names[number]: each for number, each in optimizer.state_dict()["state"].items()}
        contents["optimizer"] = {"state": state, "param_groups": groups}
    return contents


def _groups_of_all_stages(model: nn.Module, optimizer: Optimizer | None) -> list[Group]:
    """The parameter groups that the optimizer would have without a pipeline, with names in them."""
    if optimizer is None:
        return []
    own = together(lambda: _names_by_group(model, optimizer))
    settings = [
        {key: value for key, value in group.items() if key not in ("params", "param_names")}
        for group in optimizer.param_groups
    ]
    stages = from_all_stages(model, (own, str(settings)))
    if any(others != str(settings) for _, others in stages):
        raise BadInputError(
            "the stages' optimizers differ in their parameter groups; make the same groups on "
            "every rank, even if some are empty"
        )
    return [
        {**each, "params": list(dict.fromkeys(n for names, _ in stages for n in names[index]))}
        for index, each in enumerate(settings)
    ]


def _require_same_groups(groups: Sequence[Group], saved_groups: Sequence[Group]) -> None:
    if len(groups) != len(saved_groups):
        raise BadInputError(
            f"the optimizer has {len(groups)} parameter groups, "
            f"but the checkpoint's has {len(saved_groups)}"
        )
    for index, (group, saved) in enumerate(zip(groups, saved_groups, strict=True)):
        if odd := sorted(set(group["params"]) ^ set(saved["params"])):
            raise BadInputError(
                f"parameter group {index} has {odd[0]} in only one of optimizer and checkpoint"
            )


def _numbered(model: nn.Module, optimizer: Optimizer, named: Mapping[str, Any]) -> dict[str, Any]:
    """This rank's part of a saved state with numbers for names, as `load_state_dict` takes it."""
    groups = _names_by_group(model, optimizer)
    numbers = {name: n for n, name in enumerate(name for group in groups for name in group)}
    state = named.get("state", {})
    return {
        "state": {number: state[name] for name, number in numbers.items() if name in state},
        "param_groups": [
            {**saved, "params": [numbers[name] for name in group]}
            for group, saved in zip(groups, named["param_groups"], strict=True)
        ],
    }


def _names_by_group(model: nn.Module, optimizer: Optimizer) -> list[list[str]]:
    names = {id(parameter): name for name, parameter in model.named_parameters()}
    groups = [group["params"] for group in optimizer.param_groups]
    if any(id(parameter) not in names for group in groups for parameter in group):
        raise BadInputError(
            "the optimizer has a parameter that is not the model's: "
            "make it from the parameters of what parallelize returns"
        )
    return [[names[id(parameter)] for parameter in group] for group in groups]


def _read_metadata(path: AnyPath) -> Metadata:
    try:
        return FileSystemReader(path).read_metadata()
    except OSError as error:
        raise BadInputError(f"{path} holds no complete checkpoint: {error}") from error


def _model_targets(model: nn.Module, names: Collection[str], metadata: Metadata) -> dict[str, Any]:
    """`names` are those of all stages' tensors."""
    targets = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    saved = {k: each for k, each in metadata.state_dict_metadata.items() if k.startswith("model.")}
    faults = [f"{key} is missing" for key in targets if key not in saved]
    for key, each in saved.items():
        if key.removeprefix("model.") not in names:
            faults.append(f"{key} is not in the model")
        elif key not in targets:
            continue
        elif isinstance(each, TensorStorageMetadata) and each.size != targets[key].shape:
            faults.append(f"{key} has shape {list(each.size)}, not {list(targets[key].shape)}")
    require_fit("the checkpoint's tensors", faults)
    return targets


def _other_targets(
    model: nn.Module, optimizer: Optimizer | None, metadata: Metadata
) -> dict[str, Any]:
    """Room for the state that was saved, which spares a fresh optimizer a step to make its own."""
    parameters = dict(model.named_parameters(remove_duplicate=False))
    targets: dict[str, Any] = {}
    for key, saved in metadata.state_dict_metadata.items():
        if key != "steps_taken" and not (optimizer is not None and key.startswith("optimizer.")):
            continue
        match saved, metadata.planner_data[key]:
            case TensorStorageMetadata() as tensor, ("optimizer", "state", name, field, *_):
                if name in parameters:  # and not another stage's
                    targets[key] = _state_target(parameters[name], name, field, tensor)
            case TensorStorageMetadata() as tensor, _:
                targets[key] = torch.empty(tensor.size, dtype=tensor.properties.dtype)
            case _:
                targets[key] = None
    if optimizer is not None and not any(key.startswith("optimizer.") for key in targets):
        raise BadInputError("the checkpoint was saved without an optimizer: pass None for it")
    return targets


def _state_target(parameter: Tensor, name: str, field: str, saved: TensorStorageMetadata) -> Tensor:
    if saved.size == parameter.shape and (saved.size or field not in _COUNTERS):
        return torch.empty_like(parameter, dtype=saved.properties.dtype)
    if saved.size and isinstance(parameter, DTensor):
        raise BadInputError(
            f"cannot shard the optimizer's {field} for {name}: its shape {list(saved.size)} is "
            f"neither a scalar's nor the parameter's, {list(parameter.shape)}"
        )
    return torch.empty(saved.size, dtype=saved.properties.dtype)


def _read(targets: dict[str, Any], path: AnyPath) -> dict[str, Any]:
    with _explained(f"cannot read the checkpoint {path}"):
        state_dict_loader.load(targets, checkpoint_id=path)
    return targets


@contextmanager
def _explained(what: str) -> Iterator[None]:
    """PyTorch raises its CheckpointException on every rank, but it is not even an Exception."""
    try:
        yield
    except CheckpointException as error:
        rank = min(error.failures)
        cause, _ = error.failures[rank]
        raise ShardplanError(f"{what}: rank {rank}: {type(cause).__name__}: {cause}") from error
