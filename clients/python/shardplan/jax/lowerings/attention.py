"""Attention: a product whose scores go, through a softmax, into a second product and nowhere else.

The scores' dimensions are followed through any transposes, so the order of an einsum's letters
does not matter, nor do the vmaps of jax.nn.dot_product_attention.
"""

import heapq
from dataclasses import dataclass, field

from shardplan.jax.builder import Builder, Groups, View, dtype_of
from shardplan.jax.lowerings.products import Side, sides_of
from shardplan.jax.primitives import ELEMENTWISE, moved_dims
from shardplan.jax.program import Equation, Value

Labels = dict[int, int]  # which of the scores' dimensions each of a value's is


@dataclass
class _Scores:
    first: Equation
    labels: dict[Value, Labels]
    masks: list[tuple[Value, Labels]] = field(default_factory=list)
    reduced: set[int] = field(default_factory=set)
    primitives: set[str] = field(default_factory=set)


class Attentions:
    def __init__(self) -> None:
        self._by_second_product: dict[Equation, _Scores] = {}

    def lower(self, builder: Builder, equation: Equation) -> bool:
        if equation.primitive != "dot_general":
            return False
        if equation in self._by_second_product:
            return _add(builder, self._by_second_product[equation], equation)
        scores = _Scores(equation, {equation.output: {d: d for d in range(equation.output.rank)}})
        if second := _second_product(builder, scores):
            self._by_second_product[second] = scores
        return False


def _second_product(builder: Builder, scores: _Scores) -> Equation | None:
    second = None
    waiting = sorted({(x.index, x) for x in builder.readers[scores.first.output]})
    seen = {equation for _, equation in waiting}
    while waiting:
        _, equation = heapq.heappop(waiting)
        if equation.primitive == "dot_general" and second is None:
            second = equation
            continue
        labels = _follow(scores, equation)
        if labels is None:
            return None
        scores.labels[equation.output] = labels
        scores.primitives.add(equation.primitive)
        for reader in set(builder.readers[equation.output]) - seen:
            seen.add(reader)
            heapq.heappush(waiting, (reader.index, reader))
    has_softmax = {"exp", "reduce_sum"} <= scores.primitives and len(scores.reduced) == 1
    return second if has_softmax else None


def _follow(scores: _Scores, equation: Equation) -> Labels | None:
    """The labels of its output, or None if attention has no such step."""
    known = [scores.labels[x] for x in equation.inputs if x in scores.labels]
    if (moved := moved_dims(equation)) is not None:
        return {moved[dim]: label for dim, label in known[0].items() if dim in moved}
    if equation.primitive in ("reduce_max", "reduce_sum"):
        axes = equation.params["axes"]
        scores.reduced.update(known[0].get(axis, -1) for axis in axes)
        kept = [dim for dim in range(equation.inputs[0].rank) if dim not in axes]
        return {place: known[0][dim] for place, dim in enumerate(kept) if dim in known[0]}
    if equation.primitive not in ELEMENTWISE:
        return None
    merged = {dim: label for labels in known for dim, label in labels.items()}
    if any(merged[dim] != label for labels in known for dim, label in labels.items()):
        return None
    scores.masks += [(x, merged) for x in equation.inputs if x not in scores.labels]
    return merged


def _add(builder: Builder, scores: _Scores, second: Equation) -> bool:
    (keys,) = scores.reduced
    query, key = sorted(sides_of(scores.first), key=lambda side: keys in side.places)
    value, weights = sorted(sides_of(second), key=lambda side: side.value in scores.labels)
    labels = scores.labels[weights.value]
    stacked = range(len(query.stacked))
    lengths = scores.first.output.shape
    if (
        key.places != (keys,)
        or not query.places
        or value.value in scores.labels
        or len(value.free) != 1
        or len(labels) != weights.value.rank
        or [labels[dim] for dim in weights.contracted] != [keys]
        or sorted(labels[dim] for dim in weights.stacked) != list(stacked)
        or any(not builder.varying(x) <= known.keys() for x, known in scores.masks)
    ):
        return False
    batch = [label for label in stacked if lengths[label] == builder.samples][:1]
    batch = batch or list(stacked[:1])
    queries = max(query.places, key=lambda label: (lengths[label] == lengths[keys], lengths[label]))
    shared = [label for label in stacked if label not in batch]
    heads = shared + [label for label in query.places if label != queries]

    in_value = {labels[w]: v for w, v in zip(weights.stacked, value.stacked, strict=True)}
    in_value[keys] = value.contracted[0]
    in_output = {labels[dim]: place for place, dim in enumerate(weights.stacked)}
    in_output |= {labels[dim]: at for dim, at in zip(weights.free, weights.places, strict=True)}
    as_query, as_key = [batch, [queries], heads], [batch, [keys], shared]
    reads = [
        builder.read(query.value, (*_groups(as_query, _dims(query)), query.contracted)),
        builder.read(key.value, (*_groups(as_key, _dims(key)), key.contracted)),
        builder.read(value.value, (*_groups(as_key, in_value), value.free)),
        *_mask(builder, scores, [batch, heads, [queries], [keys]]),
    ]
    builder.add("attention", second, reads, [(*_groups(as_query, in_output), value.places)])
    if any(x.random and x.fixed for x, _ in scores.masks):
        builder.operators[-1].attributes["dropout"] = 0.1  # any share costs the same
    return True


def _dims(side: Side) -> dict[int, int]:
    return dict(enumerate(side.stacked)) | dict(zip(side.places, side.free, strict=True))


def _groups(labels: list[list[int]], dims: dict[int, int]) -> Groups:
    return tuple(tuple(dims[label] for label in group if label in dims) for group in labels)


def _mask(builder: Builder, scores: _Scores, order: list[list[int]]) -> list[View]:
    """All that is added to the scores or selects among them, as one operand."""
    views = []
    for mask, labels in scores.masks:
        if not mask.fixed or (builder.varying(mask) and not mask.random):
            dims = {label: dim for dim, label in labels.items() if dim < mask.rank}
            views.append(builder.read(mask, _groups(order, dims), spread=True))
    if not views or (len(views) == 1 and "int" not in views[0].tensor.dtype):
        return views
    shape = tuple(map(max, zip(*(view.tensor.shape for view in views), strict=True)))
    like = scores.first.output
    tensors = [view.tensor for view in views]
    joined = builder.helper("pointwise", tensors, shape, function="mask", dtype=dtype_of(like))
    return [View(joined, Value(shape, like.dtype), ((),) * len(shape))]
