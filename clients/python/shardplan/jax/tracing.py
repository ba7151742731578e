"""Traces a loss function, and names its arguments."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import keystr, tree_flatten_with_path

from shardplan.errors import BadInputError
from shardplan.jax.program import Program, flatten

DimsByName = Mapping[str, int | None]


@dataclass(frozen=True)
class Argument:
    """A leaf of the parameters or of the batch."""

    name: str
    type: jax.ShapeDtypeStruct
    batch_dim: int | None = None


@dataclass(frozen=True)
class Signature:
    loss_fn: Callable[..., Any]
    tree: Any  # of (params, *batch)
    parameters: list[Argument]
    inputs: list[Argument]
    samples: int
    has_aux: bool

    @property
    def arguments(self) -> list[Argument]:
        return self.parameters + self.inputs


def signature_of(
    loss_fn: Callable[..., Any],
    params: Any,
    batch: Sequence[Any],
    batch_dims: DimsByName,
    has_aux: bool,
) -> Signature:
    parameters = _leaves(params, "", "params")
    if not parameters:
        raise BadInputError("params has no arrays")
    for name, leaf in parameters:
        if not jnp.issubdtype(leaf.dtype, jnp.floating):
            raise BadInputError(
                f"the parameter {name} is {leaf.dtype}, so it has no gradient; "
                "pass it with the batch, or close over it"
            )
    words = _argument_names(loss_fn, len(batch))
    inputs = [leaf for x, word in zip(batch, words, strict=True) for leaf in _leaves(x, word, word)]
    dims = _batch_dims(dict(inputs), batch_dims)
    lengths = {name: x.shape[dim] for name, x in inputs if (dim := dims[name]) is not None}
    if not lengths:
        raise BadInputError("no argument after params has a batch dimension")
    if len(set(lengths.values())) > 1:
        raise BadInputError(f"batch_dims gives batches of different lengths: {lengths}")
    return Signature(
        loss_fn,
        jax.tree.structure((params, *batch)),
        [Argument(name, leaf) for name, leaf in parameters],
        [Argument(name, leaf, dims[name]) for name, leaf in inputs],
        next(iter(lengths.values())),
        has_aux,
    )


def trace(signature: Signature, samples: int) -> tuple[Program, Any]:
    """The program for a batch of that length, and the tree of its results. The loss is first."""
    types = []
    for argument in signature.arguments:
        shape = list(argument.type.shape)
        if argument.batch_dim is not None:
            shape[argument.batch_dim] = samples
        types.append(argument.type.update(shape=tuple(shape)))
    make = jax.make_jaxpr(signature.loss_fn, return_shape=True)
    traced, results = make(*signature.tree.unflatten(types))
    if signature.has_aux and not (isinstance(results, tuple | list) and len(results) == 2):
        raise BadInputError("with has_aux=True the function must return a pair: (loss, aux)")
    loss = results[0] if signature.has_aux else results
    if getattr(loss, "shape", None) != () or not jnp.issubdtype(loss.dtype, jnp.floating):
        hint = "; for (loss, aux), pass has_aux=True" * isinstance(loss, tuple)
        raise BadInputError(f"the loss must be a floating scalar, but it is {loss}{hint}")
    batched = {place for place, x in enumerate(signature.arguments) if x.batch_dim is not None}
    return flatten(traced, len(signature.parameters), batched), jax.tree.structure(results)


def checked_dims(keyword: str, dims: DimsByName, inputs: Mapping[str, Any]) -> DimsByName:
    """With negative dimensions counted from the end."""
    for name, dim in dims.items():
        if name not in inputs:
            raise BadInputError(f"{keyword} names {name}; the inputs are {', '.join(inputs)}")
        if dim is not None and not -inputs[name].ndim <= dim < inputs[name].ndim:
            shape = list(inputs[name].shape)
            raise BadInputError(f"{keyword} gives {name} dimension {dim}, but its shape is {shape}")
    return {name: dim and dim % inputs[name].ndim for name, dim in dims.items()}


def _leaves(tree: Any, prefix: str, bare: str) -> list[tuple[str, jax.ShapeDtypeStruct]]:
    leaves = []
    for path, leaf in tree_flatten_with_path(tree)[0]:
        words = [prefix, keystr(path, simple=True, separator=".")]
        name = ".".join(filter(None, words)) or bare
        try:
            aval = jax.typeof(leaf)
        except TypeError:
            raise BadInputError(
                f"{name} is a {type(leaf).__name__}, not an array; close over it instead"
            ) from None
        if 0 in aval.shape:
            raise BadInputError(f"{name} has the shape {list(aval.shape)}, with no elements")
        weak = getattr(aval, "weak_type", False)
        leaves.append((name, jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=weak)))
    return leaves


def _argument_names(loss_fn: Callable[..., Any], count: int) -> list[str]:
    declared = list(inspect.signature(loss_fn).parameters.values())[1:]
    names = [x.name for x in declared if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [names[place] if place < len(names) else f"batch_{place}" for place in range(count)]


def _batch_dims(inputs: Mapping[str, jax.ShapeDtypeStruct], given: DimsByName) -> DimsByName:
    """Dimension 0 of the first array but a key, and of all whose dimension 0 is as long."""
    given = checked_dims("batch_dims", given, inputs)
    candidates = {
        name: given.get(name, 0 if x.ndim and not _is_raw_key(x) else None)
        for name, x in inputs.items()
    }
    lengths = (
        inputs[name].shape[dim]
        for name, dim in candidates.items()
        if dim is not None and not jnp.issubdtype(inputs[name].dtype, jax.dtypes.prng_key)
    )
    samples = next(lengths, None)
    return {
        name: dim if dim is None or name in given or inputs[name].shape[dim] == samples else None
        for name, dim in candidates.items()
    }


def _is_raw_key(x: jax.ShapeDtypeStruct) -> bool:
    return bool(x.shape == (2,) and x.dtype == jnp.uint32)
