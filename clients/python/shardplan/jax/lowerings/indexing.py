"""Lookups, and primitives that need some dimensions whole and leave the others alone."""

from collections.abc import Container, Hashable, Mapping, Sequence
from string import ascii_letters

from shardplan.jax.builder import Builder, View, in_order
from shardplan.jax.program import Equation, Value

_ALONG_AXIS = ("cumlogsumexp", "cummax", "cummin", "cumprod", "cumsum", "top_k")
_REDUCTIONS = ("argmax", "argmin", "reduce_and", "reduce_min", "reduce_or", "reduce_prod")
_SCATTERS = ("scatter", "scatter-add", "scatter-max", "scatter-min", "scatter-mul")


def add_with_rule(
    builder: Builder,
    equation: Equation,
    names: Sequence[Mapping[int, Hashable]],
    reduced: Container[Hashable] = (),
) -> None:
    """`names` has those of each input's and output's dimensions that can be split."""
    letters: dict[Hashable, str] = {}
    operands = []
    for place, value in enumerate(equation.inputs + equation.outputs):
        keys = [names[place].get(dim, (place, dim)) for dim in range(value.rank)]
        operands.append(
            "".join(
                letters.setdefault(key, ascii_letters[len(letters)]) if length > 1 else "_"
                for key, length in zip(keys, value.shape, strict=True)
            )
        )
    count = len(equation.inputs)
    rule = f"{','.join(operands[:count])}->{','.join(operands[count:])}"
    if summed := "".join(letter for key, letter in letters.items() if key in reduced):
        rule += f" reduced={summed}"
    reads = [builder.read(x) for x in equation.inputs]
    builder.add(f"jax.{equation.primitive}", equation, reads, rule=rule)


def gather(builder: Builder, equation: Equation) -> bool:
    table, indices = equation.inputs
    numbers, sizes = equation.params["dimension_numbers"], equation.params["slice_sizes"]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    kept = [dim for dim in range(table.rank) if dim not in dropped]
    offsets = dict(zip(kept, numbers.offset_dims, strict=True))
    places = [dim for dim in range(equation.output.rank) if dim not in numbers.offset_dims]
    whole = [dim for dim in kept if sizes[dim] == table.shape[dim]]
    others = [dim for dim in range(table.rank) if dim not in whole]
    looked_up = [dim for dim in others if sizes[dim] == 1 and dim in numbers.start_index_map]
    if len(others) == 1 and others == looked_up:
        row = others[0]
        order = [*(offsets[d] for d in whole[:row]), *places, *(offsets[d] for d in whole[row:])]
        reads = [builder.read(table), _column(builder, indices, numbers.start_index_map.index(row))]
        if table.rank == 2 and row == 0:
            builder.add("embedding", equation, reads, [in_order(order)])
        else:
            builder.add("gather", equation, reads, [in_order(order)], dim=row)
        return True
    # As in take_along_axis. Each device answers the indices that it holds, so classes can be split.
    paired = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    names: dict[int, Hashable] = {dim: places[other] for dim, other in paired}
    names |= {dim: offsets[dim] for dim in whole}
    if table.floating and len(looked_up) == 1:
        names |= dict.fromkeys(looked_up, "looked up")
    output = {dim: dim for dim in range(equation.output.rank)}
    add_with_rule(builder, equation, [names, dict(enumerate(places)), output], ["looked up"])
    return True


def _column(builder: Builder, indices: Value, column: int) -> View:
    """A vmap of `table[i]` also has a start for each dimension that it takes whole."""
    rows = in_order(indices.rank - 1)
    if indices.shape[-1] == 1:
        return builder.read(indices, rows)
    shape = indices.shape[:-1]
    all_starts = builder.read(indices).tensor
    one = builder.helper("slice", [all_starts], (*shape, 1), dim=-1, start=column, end=column + 1)
    return View(builder.helper("reshape", [one], shape), indices, rows)


def along_dims(builder: Builder, equation: Equation) -> bool:
    x = equation.inputs[0]
    if equation.primitive in _REDUCTIONS:
        kept = [dim for dim in range(x.rank) if dim not in equation.params["axes"]]
        add_with_rule(builder, equation, [{dim: dim for dim in kept}, dict(enumerate(kept))])
        return True
    if equation.primitive in _SCATTERS:
        return _scatter(builder, equation)
    touched = _touched_dims(equation)
    if touched is None:
        return False
    names = {dim: dim for dim in range(x.rank) if dim not in touched}
    add_with_rule(builder, equation, [names] * (len(equation.inputs) + len(equation.outputs)))
    return True


def _scatter(builder: Builder, equation: Equation) -> bool:
    x, _, updates = equation.inputs
    numbers = equation.params["dimension_numbers"]
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    kept = [dim for dim in range(x.rank) if dim not in dropped]
    places = [dim for dim in range(updates.rank) if dim not in numbers.update_window_dims]
    paired = dict(
        zip(numbers.scatter_indices_batching_dims, numbers.operand_batching_dims, strict=True)
    )
    windows = {
        place: dim
        for place, dim in zip(numbers.update_window_dims, kept, strict=True)
        if updates.shape[place] == x.shape[dim] and dim not in numbers.scatter_dims_to_operand_dims
    }
    in_updates = windows | {places[index]: dim for index, dim in paired.items()}
    in_x = {dim: dim for dim in in_updates.values()}
    add_with_rule(builder, equation, [in_x, paired, in_updates, in_x])
    return True


def _touched_dims(equation: Equation) -> Container[int] | None:
    params, x = equation.params, equation.inputs[0]
    match equation.primitive:
        case name if name in _ALONG_AXIS:
            return [params["axis"] % x.rank]
        case "sort":
            return [params["dimension"]]
        case "rev":
            return list(params["dimensions"])
        case "pad":
            return [dim for dim, config in enumerate(params["padding_config"]) if any(config)]
        case "tile":
            return [dim for dim, times in enumerate(params["reps"]) if times != 1]
        case "dynamic_slice" | "dynamic_update_slice":
            part = equation.output if equation.primitive == "dynamic_slice" else equation.inputs[1]
            return [dim for dim in range(x.rank) if part.shape[dim] != x.shape[dim]]
        case "reduce_window_max" | "reduce_window_min" | "reduce_window_sum":
            keys = ("window_dimensions", "window_strides", "base_dilation")
            moves = [any(params[key][dim] > 1 for key in keys) for dim in range(x.rank)]
            return [dim for dim in range(x.rank) if moves[dim] or any(params["padding"][dim])]
        case "random_bits" | "random_fold_in" | "random_seed" | "random_split" | "random_unwrap":
            return []  # a key for each sample
        case "random_wrap":
            return [x.rank - 1]
        case "bitcast_convert_type" if x.shape == equation.output.shape:
            return []
    return None
