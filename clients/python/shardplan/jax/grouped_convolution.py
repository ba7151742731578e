"""Runs a grouped convolution shard by shard.

Left to itself, XLA gathers the whole batch on every device for the gradient of its weight.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.sharding import Mesh, PartitionSpec

from shardplan.jax.program import Equation


def on_shards(
    equation: Equation, mesh: Mesh, specs: Sequence[PartitionSpec | None]
) -> Callable[..., Sequence[Any]] | None:
    """None unless it is one, whose operands have `specs` that split only samples and groups."""
    params = equation.params
    groups = params.get("feature_group_count", 1)
    if groups == 1 or specs[0] is None or specs[1] is None:
        return None
    x_dims, weight_dims, output_dims = params["dimension_numbers"]
    batch, channels = specs[0][x_dims[0]], specs[0][x_dims[1]]

    def spec(entries: dict[int, Any]) -> PartitionSpec:
        return PartitionSpec(*map(entries.get, range(len(x_dims))))

    def parts(axes: Any) -> int:
        return math.prod(mesh.shape[x] for x in ([axes] if isinstance(axes, str) else axes or ()))

    wanted = (spec({x_dims[0]: batch, x_dims[1]: channels}), spec({weight_dims[0]: channels}))
    if tuple(specs) != wanted or groups % parts(channels):
        return None
    if equation.inputs[0].shape[x_dims[0]] % parts(batch):
        return None
    names = ("window_strides", "padding", "lhs_dilation", "rhs_dilation", "dimension_numbers")
    options = {name: params[name] for name in (*names, "precision", "preferred_element_type")}

    def convolve(x: Any, weight: Any) -> list[Any]:
        held = groups // parts(channels)
        return [jax.lax.conv_general_dilated(x, weight, feature_group_count=held, **options)]

    output = spec({output_dims[0]: batch, output_dims[1]: channels})
    return jax.shard_map(convolve, mesh=mesh, in_specs=wanted, out_specs=[output])
