"""Convolutions, pools, slices and pads. The graph has channels first, whatever the program has."""

from dataclasses import replace

from shardplan.jax.builder import Builder, in_order
from shardplan.jax.fixed_values import number_in
from shardplan.jax.lowerings.indexing import add_with_rule
from shardplan.jax.program import Equation, Value


def convolution(builder: Builder, equation: Equation) -> bool:
    params = equation.params
    x_dims, weight_dims, output_dims = params["dimension_numbers"]
    before, after = ([int(pair[side]) for pair in params["padding"]] for side in (0, 1))
    if params["batch_group_count"] != 1 or not before:
        return False
    if max(params["lhs_dilation"]) > 1 or min(before + after) < 0:
        names: list[dict[int, str]] = [{x_dims[0]: "batch"}, {}, {output_dims[0]: "batch"}]
        if params["feature_group_count"] == 1:
            names[1][weight_dims[0]] = names[2][output_dims[1]] = "channels"
        add_with_rule(builder, equation, names)
        return True
    x, weight = equation.inputs
    builder.add(
        "conv",
        equation,
        [builder.read(x, in_order(x_dims)), builder.read(weight, in_order(weight_dims))],
        [in_order(output_dims)],
        stride=params["window_strides"],
        dilation=params["rhs_dilation"],
        padding=before,
        padding_after=after,
        groups=int(params["feature_group_count"]),
    )
    return True


def pool(builder: Builder, equation: Equation) -> bool:
    """A window's sum is planned as its average."""
    params, x = equation.params, equation.inputs[0]
    kernel, stride, padding = (
        params[key] for key in ("window_dimensions", "window_strides", "padding")
    )
    still = [d for d in range(x.rank) if (kernel[d], stride[d], *padding[d]) == (1, 1, 0, 0)]
    leading = [still[0], still[-1]] if len(still) > 1 else []
    spatial = [dim for dim in range(x.rank) if dim not in leading]
    dilated = max(*params["base_dilation"], *params["window_dilation"]) > 1
    padded_oddly = any(not 0 <= pad < kernel[dim] for dim in spatial for pad in padding[dim])
    if not leading or not spatial or dilated or padded_oddly:
        return False
    order = in_order(leading + spatial)
    builder.add(
        "max_pool" if equation.primitive == "reduce_window_max" else "avg_pool",
        equation,
        [builder.read(x, order)],
        [order],
        kernel=[kernel[dim] for dim in spatial],
        stride=[stride[dim] for dim in spatial],
        padding=[padding[dim][0] for dim in spatial],
        padding_after=[padding[dim][1] for dim in spatial],
    )
    return True


def slice_(builder: Builder, equation: Equation) -> bool:
    """One operator for each dimension that it shortens."""
    params, x = equation.params, equation.inputs[0]
    view = builder.read(x)
    cut = [dim for dim in range(x.rank) if x.shape[dim] != equation.output.shape[dim]]
    if not cut:
        builder.add("reshape", equation, [view])
    for dim in cut:
        window = {
            "dim": dim,
            "start": int(params["start_indices"][dim]),
            "end": int(params["limit_indices"][dim]),
            "step": int(params["strides"][dim]) if params["strides"] else 1,
        }
        if dim == cut[-1]:
            builder.add("slice", equation, [view], None, **window)
        else:
            shape = equation.output.shape[: dim + 1] + x.shape[dim + 1 :]
            tensor = builder.helper("slice", [view.tensor], shape, **window)
            view = replace(view, tensor=tensor, value=Value(shape, x.dtype))
    return True


def pad(builder: Builder, equation: Equation) -> bool:
    x, filling = equation.inputs
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    if number_in(filling) != 0 or any(between) or min(before + after) < 0:
        return False
    builder.add("pad", equation, [builder.read(x)], before=before, after=after)
    return True
