"""The program's equations in the plan's order, with the plan's layouts on their values."""

from dataclasses import dataclass, field

from jax.sharding import PartitionSpec

from shardplan.jax.builder import View
from shardplan.jax.capture import Captured
from shardplan.jax.layouts import is_pending, spec_for
from shardplan.jax.program import Equation, Value, ancestors
from shardplan.v1 import graph_pb2, program_pb2
from shardplan.v1.job_pb2 import RECOMPUTE_FULL, RECOMPUTE_SELECTIVE
from shardplan.v1.plan_pb2 import Plan


@dataclass(frozen=True)
class Constraint:
    """None where the plan has a pending sum, which XLA settles at the next constraint."""

    value: PartitionSpec | None
    gradient: PartitionSpec | None
    regather: bool = False


@dataclass
class Task:
    """The equations that one operator of the plan stands for."""

    equations: list[Equation]
    reads: dict[Value, Constraint] = field(default_factory=dict)
    recompute: bool = False


@dataclass
class Block:
    tasks: list[Task]
    recompute: bool = False


@dataclass
class Schedule:
    blocks: list[Block]
    writes: dict[Value, Constraint]


def schedule_for(captured: Captured, plan: Plan) -> Schedule:
    scheduler = _Scheduler(captured, plan)
    blocks = [scheduler.block(block) for block in plan.stages[0].blocks]
    program = captured.program
    effects = [x for x in program.equations if x.has_effects and not x.call]
    rest = scheduler.take(effects, program.results)
    return Schedule([scheduler.first_block(), *blocks, Block([Task(rest)])], scheduler.writes)


class _Scheduler:
    def __init__(self, captured: Captured, plan: Plan) -> None:
        self._captured = captured
        self._planned = {operator.name: operator for operator in plan.graph.operators}
        self._sizes = {axis.name: axis.size for axis in plan.device_matrix.axes}
        self._taken: set[Equation] = set()
        self._done: set[Value] = set()
        views = [view for views in captured.tensors for view in views]
        views += [x for op in captured.operators.values() for x in op.writes + op.reads]
        self._views = {view.tensor.name: view for view in views}
        self.writes: dict[Value, Constraint] = {}
        stored = {x.tensor: x for x in plan.stages[0].parameters}
        for view in (view for views in captured.tensors for view in views):
            if x := stored.get(view.tensor.name):
                gradient = x.optimizer if is_pending(x.gradient) else x.gradient
                self.writes[view.value] = self._constraint(view, x.stored, gradient)
        # Stacks are taken apart ahead of all blocks, so that none recomputes that.
        self._first = self.take([], list(self.writes))

    def take(self, equations: list[Equation], values: list[Value]) -> list[Equation]:
        """Those equations and the makers of those values, with what they need and no task has."""
        values = values + [x for equation in equations for x in equation.inputs]
        needed = ancestors(values, lambda x: x.fixed or x in self._done, as_run=True)
        new = sorted({*needed, *equations} - self._taken, key=lambda equation: equation.index)
        self._taken.update(new)
        self._done.update(x for equation in new for x in equation.outputs)
        return new

    def first_block(self) -> Block:
        return Block([Task(self._first)])

    def block(self, block: program_pb2.Block) -> Block:
        tasks = []
        for instruction in block.instructions:
            own = self._captured.operators.get(instruction.op)
            if own is None or own.equation is None:
                continue
            planned = self._planned[instruction.op]
            task = Task(self.take([], [view.value for view in own.writes]))
            task.recompute = block.recompute == RECOMPUTE_SELECTIVE and planned.kind == "attention"
            for view, operand in zip(self._reads(planned), instruction.inputs, strict=True):
                use = block.uses[operand.use]
                gradient = use.gradient if use.HasField("gradient") else None
                if view is not None:
                    task.reads[view.value] = self._constraint(
                        view, use.layout, gradient, use.regather
                    )
            for view, output in zip(own.writes, instruction.outputs, strict=True):
                settled = output.layout.partition("/")[0]
                self.writes[view.value] = self._constraint(view, output.layout, settled)
            tasks.append(task)
        return Block(tasks, block.recompute == RECOMPUTE_FULL)

    def _reads(self, planned: graph_pb2.Operator) -> list[View | None]:
        """An operator that the planner has fused has other operands than the one of its name."""
        own = self._captured.operators[planned.name]
        if (own.kind, len(own.reads)) == (planned.kind, len(planned.inputs)):
            return list(own.reads)
        return [self._views.get(name) for name in planned.inputs]

    def _constraint(
        self, view: View, value: str, gradient: str | None, regather: bool = False
    ) -> Constraint:
        def spec(layout: str | None) -> PartitionSpec | None:
            if layout is None or is_pending(layout):
                return None
            return spec_for(view, layout, self._sizes)

        return Constraint(spec(value), spec(gradient), regather)
