"""A plan's layouts as PartitionSpecs."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from jax.sharding import PartitionSpec

from shardplan.jax.builder import View


def cuts_of(layout: str) -> list[list[str]]:
    """The axes, and any local factors, of each dimension."""
    dims = layout.partition("/")[0]
    return [[] if dim == "_" else dim.split(".") for dim in dims.split(",")] if dims else []


def is_pending(layout: str) -> bool:
    return "/" in layout


def spec_of(cuts: Sequence[Sequence[str]]) -> PartitionSpec:
    return PartitionSpec(*(tuple(axes) or None for axes in cuts))


def spec_for(view: View, layout: str, sizes: Mapping[str, int]) -> PartitionSpec | None:
    """For the view's value, without any pending sum. None if it has no such split.

    That is so where a cut runs across two dimensions that only the graph has joined.
    """
    cuts = cuts_of(layout)
    extra = len(cuts) - len(view.groups)
    if extra > 0 and not any(cuts[1 : extra + 1]):  # rows that the planner has unflattened
        cuts = [cuts[0], *cuts[extra + 1 :]]
    if len(cuts) != len(view.groups):
        return None
    shape = view.value.shape
    entries: list[Any] = [PartitionSpec.UNCONSTRAINED if length > 1 else None for length in shape]
    for group, axes in zip(view.groups, cuts, strict=True):
        dims = [dim for dim in group if shape[dim] > 1]
        left = list(axes)
        for dim in dims:
            taken: list[str] = []
            while left and (
                dim == dims[-1] or math.prod(map(sizes.__getitem__, taken)) < shape[dim]
            ):
                taken.append(left.pop(0))
            if dim != dims[-1] and shape[dim] % math.prod(map(sizes.__getitem__, taken)):
                return None
            entries[dim] = tuple(taken) or None
    return PartitionSpec(*entries)
