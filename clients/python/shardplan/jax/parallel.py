"""A loss function with its plan."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from shardplan.errors import BadInputError
from shardplan.jax.builder import View
from shardplan.jax.capture import Captured
from shardplan.jax.layouts import cuts_of, is_pending, spec_of
from shardplan.jax.limits import check_expressible, refuse
from shardplan.jax.micro_batches import micro_batches
from shardplan.jax.running import Run
from shardplan.jax.schedule import schedule_for
from shardplan.v1.plan_pb2 import Plan


class Parallel:
    """What `parallelize` gives. The shardings are pytrees, shaped as params or as the batch.

    `step(params, *batch)` is jax.value_and_grad of the loss, jitted. Its gradients have
    `optimizer_shardings`; over micro-batches they add up in `gradient_shardings`.
    `loss(params, *batch)` runs forward alone.
    """

    def __init__(self, captured: Captured, plan: Plan, devices: Sequence[Any]) -> None:
        check_expressible(plan)
        self.plan = plan
        self.mesh = _mesh(plan, devices)
        self._captured = captured
        signature, stage = captured.signature, plan.stages[0]
        self._count = len(signature.parameters)
        self._tree = signature.tree.children()[0]
        loaded = {x.tensor: x.layout for x in stage.loaded}
        self._stored = self._shardings({x.tensor: x.stored for x in stage.parameters} | loaded)
        self._owned = self._shardings({x.tensor: x.optimizer for x in stage.parameters})
        self._summed = self._shardings(
            {
                x.tensor: x.optimizer if is_pending(x.gradient) else x.gradient
                for x in stage.parameters
            }
        )
        self.param_shardings, *batch = signature.tree.unflatten(self._stored)
        self.batch_shardings = tuple(batch)
        self.gradient_shardings = self._tree.unflatten(self._summed[: self._count])
        self.optimizer_shardings = self._tree.unflatten(self._owned[: self._count])
        self._schedule = schedule_for(captured, plan)
        self._micro = None
        if plan.micro_batches > 1:
            self._micro = micro_batches(
                signature, captured.program, plan.micro_batches, plan.degrees.dp
            )
        self.step = jax.jit(self._step, out_shardings=(None, self.optimizer_shardings))
        self.loss = jax.jit(self._loss)

    def state_shardings(self, state: Any) -> Any:
        """For an optimizer's state or its shapes. What is not shaped as params is replicated."""
        replicated = NamedSharding(self.mesh, PartitionSpec())
        shapes = self._tree.unflatten([x.type for x in self._captured.signature.parameters])

        def like_params(node: Any) -> bool:
            return bool(jax.tree.structure(node) == self._tree)

        def choose(leaf: Any, parameter: Any, sharding: NamedSharding) -> NamedSharding:
            return sharding if np.shape(leaf) == parameter.shape else replicated

        def shardings(node: Any) -> Any:
            if not like_params(node):
                return replicated
            return jax.tree.map(choose, node, shapes, self.optimizer_shardings)

        return jax.tree.map(shardings, state, is_leaf=like_params)

    def _shardings(self, layouts: Mapping[str, str]) -> list[NamedSharding]:
        arguments = zip(self._captured.signature.arguments, self._captured.tensors, strict=True)
        return [NamedSharding(self.mesh, _spec(x.name, views, layouts)) for x, views in arguments]

    def _step(self, params: Any, *batch: Any) -> tuple[Any, Any]:
        weights, inputs = self._checked(params, batch)

        def once(index: Any) -> tuple[list[Any], list[Any]]:
            def forward(weights: list[Any]) -> tuple[Any, list[Any]]:
                results = self._forward(weights, inputs, index)
                return results[0], results

            gradients, results = jax.grad(forward, has_aux=True)(weights)
            return results, jax.lax.with_sharding_constraint(gradients, self._summed[: self._count])

        results, gradients = self._over_micro_batches(once)
        return self._captured.results.unflatten(results), self._tree.unflatten(gradients)

    def _loss(self, params: Any, *batch: Any) -> Any:
        weights, inputs = self._checked(params, batch)
        results, _ = self._over_micro_batches(lambda i: (self._forward(weights, inputs, i), []))
        return self._captured.results.unflatten(results)

    def _over_micro_batches(
        self, once: Callable[[Any], tuple[list[Any], list[Any]]]
    ) -> tuple[list[Any], list[Any]]:
        """Adds up the results and any gradients, in float32 at least."""
        if self._micro is None:
            return once(None)
        once = jax.jit(once)  # so that it is traced once
        types = jax.eval_shape(once, jnp.int32(0))
        zeros = jax.tree.map(
            lambda x: jnp.zeros(x.shape, jnp.promote_types(x.dtype, "float32")), types
        )

        def add(sums: Any, index: Any) -> tuple[Any, None]:
            results, gradients = jax.tree.map(jnp.add, sums, once(index))
            held = self._summed[: len(gradients)]
            return (results, jax.lax.with_sharding_constraint(gradients, held)), None

        sums, _ = jax.lax.scan(add, zeros, jnp.arange(self._micro.count, dtype=jnp.int32))
        results, gradients = jax.tree.map(lambda x, like: x.astype(like.dtype), sums, types)
        return results, gradients

    def _forward(self, weights: list[Any], inputs: list[Any], index: Any) -> list[Any]:
        program, count = self._captured.program, self._count
        whole = dict(zip(program.arguments[count:], inputs, strict=True))
        arguments = dict(zip(program.arguments[:count], weights, strict=True))
        described = zip(self._captured.signature.inputs, self._stored[count:], strict=True)
        for (value, array), (argument, sharding) in zip(whole.items(), described, strict=True):
            if self._micro and argument.batch_dim is not None:
                shape = list(value.shape)
                shape[argument.batch_dim] //= self._micro.count
                array = self._micro.part(array, tuple(shape), index)
                array = jax.lax.with_sharding_constraint(array, sharding)
            arguments[value] = array
        run = Run(self._schedule, self.mesh, whole, self._micro, index)
        return run.results(arguments, program.results)

    def _checked(self, params: Any, batch: tuple[Any, ...]) -> tuple[list[Any], list[Any]]:
        signature = self._captured.signature
        leaves, tree = jax.tree.flatten((params, *batch))
        if tree != signature.tree:
            raise BadInputError(f"the arguments were planned as {signature.tree}, but are {tree}")
        for leaf, argument in zip(leaves, signature.arguments, strict=True):
            planned, given = (f"{x.dtype}{list(x.shape)}" for x in (argument.type, leaf))
            if planned != given:
                raise BadInputError(f"{argument.name} was planned as {planned}, but is {given}")
        leaves = jax.lax.with_sharding_constraint(leaves, self._stored)
        return leaves[: self._count], leaves[self._count :]


def _mesh(plan: Plan, devices: Sequence[Any]) -> Mesh:
    matrix = plan.device_matrix
    shape = [axis.size for axis in matrix.axes]
    if math.prod(shape) != len(devices):
        raise BadInputError(
            f"the plan is for {math.prod(shape)} devices, but there are {len(devices)}"
        )
    ordered = np.array([devices[rank] for rank in matrix.devices or range(len(devices))])
    names = tuple(axis.name for axis in matrix.axes)
    return Mesh(ordered.reshape(shape), names, axis_types=(AxisType.Auto,) * len(names))


def _spec(name: str, views: list[View], layouts: Mapping[str, str]) -> PartitionSpec:
    """Replicated if `layouts` does not have the argument."""
    found = sorted({layouts[x.tensor.name] for x in views if x.tensor.name in layouts})
    if not found:
        return PartitionSpec()
    if len(found) > 1:
        refuse(
            f"the layers of {name} in different layouts ({' and '.join(found)}), since they are "
            f"one array; give zero=, or pin '{name}.*'"
        )
    stacked = views[0].value.writer is not None
    return spec_of([[]] * stacked + cuts_of(found[0]))
