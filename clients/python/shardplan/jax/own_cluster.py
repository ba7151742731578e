"""The preset that describes some of JAX's devices."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from shardplan.errors import BadInputError

_MODELS = ("cpu", "a100", "h100", "h200", "b200", "mi300x")


def own_cluster(devices: Sequence[Any]) -> str:
    """Each process counts as a node."""
    kind = devices[0].device_kind
    model = next((model for model in _MODELS if model in kind.lower()), None)
    if model is None:
        raise BadInputError(f"there is no preset for the device {kind}; pass a file as cluster=")
    if model == "a100":
        model += "-80gb" if "80gb" in kind.lower() else "-40gb"
    nodes = [len(list(run)) for _, run in groupby(device.process_index for device in devices)]
    if len(set(nodes)) > 1:
        raise BadInputError("the devices do not fill equal nodes one after another; pass cluster=")
    return f"{model}:{len(nodes)}x{nodes[0]}"
