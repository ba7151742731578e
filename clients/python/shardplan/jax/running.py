"""Runs a schedule under JAX's tracing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
from jax.ad_checkpoint import checkpoint_name
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from shardplan.jax.grouped_convolution import on_shards
from shardplan.jax.micro_batches import MicroBatches
from shardplan.jax.program import Equation, Value, ancestors
from shardplan.jax.schedule import Block, Constraint, Schedule, Task

# A value as it was written, or as it was brought into a layout for its readers.
Key = Value | tuple[Value, Constraint]
Arrays = dict[Key, Any]


def fixed_array(value: Value, known: dict[Value, Any]) -> Any:
    """For the whole batch. `known` has the arguments, and grows."""
    for equation in ancestors([value], known.__contains__, as_run=True):
        operands = [known.get(x, x.data) for x in equation.inputs]
        known.update(zip(equation.outputs, equation.run(*operands), strict=True))
    return known.get(value, value.data)


@dataclass(frozen=True)
class Run:
    """One forward pass: of the whole batch, or of micro-batch `index`."""

    schedule: Schedule
    mesh: Mesh
    whole: Mapping[Value, Any]  # the arguments, but for parameters
    micro: MicroBatches | None = None
    index: Any = None

    def results(self, arguments: Mapping[Value, Any], wanted: Sequence[Value]) -> list[Any]:
        arrays: Arrays = {x: self._written(x, array) for x, array in arguments.items()}
        known = dict(self.whole)
        for block in self.schedule.blocks:
            run = partial(self._block, block)
            if block.recompute:
                made = _checkpointed(run, arrays, known)
            elif any(x.regather for task in block.tasks for x in task.reads.values()):
                made = _checkpointed(run, arrays, known, _is_kept)
            else:
                made = run(arrays, known)
            arrays.update((key, array) for key, array in made.items() if isinstance(key, Value))
        return [fixed_array(x, known) if x.fixed else arrays[x] for x in wanted]

    def _block(self, block: Block, given: Arrays, known: dict[Value, Any]) -> Arrays:
        made: Arrays = {}
        for task in block.tasks:
            for value, constraint in task.reads.items():
                array = made.get(value, given.get(value))
                if array is not None and (value, constraint) not in made:
                    made[value, constraint] = self._constrained(array, constraint)
            run = partial(self._task, task, given)
            made |= _checkpointed(run, made, known) if task.recompute else run(made, known)
        return {key: array for key, array in made.items() if isinstance(key, Value)}

    def _task(self, task: Task, given: Arrays, earlier: Arrays, known: dict[Value, Any]) -> Arrays:
        made: Arrays = {}

        def read(value: Value, twin: Value) -> Any:
            constraint = task.reads.get(value)
            if constraint and (value, constraint) in earlier:
                return earlier[value, constraint]
            if not value.fixed:
                array = next(arrays[value] for arrays in (made, earlier, given) if value in arrays)
            elif self.micro:
                array = self.micro.part(fixed_array(value, known), twin.shape, self.index)
            else:
                array = fixed_array(value, known)
            return self._constrained(array, constraint) if constraint and value.rank else array

        for equation in task.equations:
            twin: Equation = self.micro.twins[equation] if self.micro else equation
            specs = [task.reads[x].value if x in task.reads else None for x in equation.inputs]
            run = on_shards(twin, self.mesh, specs) or twin.run
            arrays = run(*map(read, equation.inputs, twin.inputs))
            for value, array in zip(equation.outputs, arrays, strict=True):
                made[value] = self._written(value, array)
        return made

    def _written(self, value: Value, array: Any) -> Any:
        constraint = self.schedule.writes.get(value)
        return self._constrained(array, constraint) if constraint else array

    def _constrained(self, array: Any, constraint: Constraint) -> Any:
        array = _constrain(array, self.mesh, constraint)
        return array if constraint.regather else checkpoint_name(array, "kept")


def _is_kept(primitive: Any, *_: Any, **__: Any) -> bool:
    """Backward keeps all that it needs, but a constraint's result only if that has a name."""
    return bool(primitive.name != "sharding_constraint")


def _checkpointed(
    run: Callable[[Arrays, dict[Value, Any]], Arrays],
    arrays: Arrays,
    known: dict[Value, Any],
    policy: Callable[..., bool] | None = None,
) -> Arrays:
    """What is computed inside must not leak out, so it gets its own copy of `known`."""
    keys: list[Key] = []

    def inside() -> list[Any]:
        made = run(arrays, dict(known))
        keys[:] = made
        return list(made.values())

    results = jax.checkpoint(inside, policy=policy)()
    return dict(zip(keys, results, strict=True))


def _sharded(array: Any, mesh: Mesh, spec: PartitionSpec | None) -> Any:
    if spec is None or array.dtype == jax.dtypes.float0:
        return array
    return jax.lax.with_sharding_constraint(array, NamedSharding(mesh, spec))


# JAX would give a cotangent its value's sharding, and so all-reduce a gathered weight's gradient.
@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _constrain(array: Any, mesh: Mesh, constraint: Constraint) -> Any:
    return _sharded(array, mesh, constraint.value)


_constrain.defvjp(
    lambda array, mesh, constraint: (_sharded(array, mesh, constraint.value), None),
    lambda mesh, constraint, _, cotangent: (_sharded(cotangent, mesh, constraint.gradient),),
)
