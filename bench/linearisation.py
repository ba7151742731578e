"""A problem as the integer program that Alpa and AutoParallel give to a general solver.

There is a binary variable for each option of a node, and for each pair of options of an edge. A
node takes one option, and an option's variable equals the sum of its pairs on each of its edges.
Forbidden options and pairs get no variable.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import highspy

from problem import FORBIDDEN, Edge, Problem

# HiGHS's tolerances are absolute and it warns of values above a million, so the largest cost and
# the memory limit are scaled to this.
LARGEST_VALUE = 1e6


@dataclass(frozen=True)
class Constraint:
    terms: dict[int, float]  # a coefficient by variable
    least: float
    most: float


@dataclass
class Program:
    costs: list[int] = field(default_factory=list)  # by variable
    constraints: list[Constraint] = field(default_factory=list)
    options: list[dict[int, int]] = field(default_factory=list)  # each node's variables, by option

    def add_variable(self, cost: int) -> int:
        self.costs.append(cost)
        return len(self.costs) - 1


def add_node(program: Program, costs: list[int]) -> None:
    allowed = {option: cost for option, cost in enumerate(costs) if cost < FORBIDDEN}
    variables = {option: program.add_variable(cost) for option, cost in allowed.items()}
    program.options.append(variables)
    program.constraints.append(Constraint(dict.fromkeys(variables.values(), 1), 1, 1))


def add_edge(program: Program, edge: Edge, target_options: int) -> None:
    rows = {option: {variable: -1.0} for option, variable in program.options[edge.source].items()}
    columns = {
        option: {variable: -1.0} for option, variable in program.options[edge.target].items()
    }
    for a, row in rows.items():
        for b, column in columns.items():
            if (cost := edge.costs[a * target_options + b]) < FORBIDDEN:
                pair = program.add_variable(cost)
                row[pair] = column[pair] = 1
    program.constraints += [
        Constraint(terms, 0, 0) for terms in (*rows.values(), *columns.values())
    ]


def add_memory(program: Program, problem: Problem) -> None:
    """Usage rises only where an interval begins, so those times are enough."""
    scale = LARGEST_VALUE / max(problem.usage_limit, 1)
    times = sorted({node.live.start for node in problem.nodes})
    held = defaultdict[int, dict[int, float]](dict)
    for node, variables in zip(problem.nodes, program.options, strict=True):
        usages = {variable: node.usages[option] * scale for option, variable in variables.items()}
        for time in times:
            if time in node.live:
                held[time] |= {variable: usage for variable, usage in usages.items() if usage}
    most = problem.usage_limit * scale
    program.constraints += [Constraint(terms, -highspy.kHighsInf, most) for terms in held.values()]


def linearise(problem: Problem) -> Program:
    program = Program()
    for node in problem.nodes:
        add_node(program, node.costs)
    for edge in problem.edges:
        add_edge(program, edge, len(problem.nodes[edge.target].costs))
    if problem.usage_limit < highspy.kHighsInf:
        add_memory(program, problem)
    return program


def highs_model(program: Program) -> highspy.HighsLp:
    variables, constraints = len(program.costs), program.constraints
    scale = LARGEST_VALUE / max([1, *program.costs])
    model = highspy.HighsLp()
    model.num_col_ = variables
    model.col_cost_ = [cost * scale for cost in program.costs]
    model.col_lower_ = [0] * variables
    model.col_upper_ = [1] * variables
    model.integrality_ = [highspy.HighsVarType.kInteger] * variables
    model.num_row_ = len(constraints)
    model.row_lower_ = [constraint.least for constraint in constraints]
    model.row_upper_ = [constraint.most for constraint in constraints]
    matrix = model.a_matrix_
    matrix.format_ = highspy.MatrixFormat.kRowwise
    matrix.start_ = [0, *accumulate(len(constraint.terms) for constraint in constraints)]
    matrix.index_ = [variable for constraint in constraints for variable in constraint.terms]
    matrix.value_ = [value for constraint in constraints for value in constraint.terms.values()]
    return model


def choices_in(program: Program, values: Sequence[float]) -> list[int]:
    """Each node's option, from the variables' values."""
    return [
        max((values[variable], option) for option, variable in variables.items())[1]
        for variables in program.options
    ]
