"""Client.solve, against trying every choice of strategies."""

import gzip
import itertools
import json
import math
from pathlib import Path

import pytest

import shardplan
from shardplan.v1.solve_pb2 import Problem

EXAMPLE = Path(__file__).parents[3] / "examples" / "attention.problem.json"
FORBIDDEN = 10**18


def cost_within_limit(problem, choice):
    nodes, edges = problem["nodes"], problem["edges"]
    held = list(zip(nodes["intervals"], nodes["usages"], choice, strict=True))
    for time, _ in nodes["intervals"]:
        usage = sum(usages[k] for (begin, end), usages, k in held if begin <= time < end)
        if usage > problem["usage_limit"]:
            return math.inf
    return sum(costs[k] for costs, k in zip(nodes["costs"], choice, strict=True)) + sum(
        costs[choice[a] * len(nodes["costs"][b]) + choice[b]]
        for (a, b), costs in zip(edges["nodes"], edges["costs"], strict=True)
    )


def test_a_file_plain_or_gzipped_gets_the_least_cost(client, tmp_path):
    problem = json.loads(EXAMPLE.read_text())["problem"]
    choices = itertools.product(*(range(len(costs)) for costs in problem["nodes"]["costs"]))
    least = min(cost_within_limit(problem, choice) for choice in choices)

    solution = client.solve(EXAMPLE)
    assert solution.cost == solution.lower_bound == least
    assert cost_within_limit(problem, solution.strategies) == least
    assert solution.optimal
    assert solution.usage_limit == problem["usage_limit"]

    (tmp_path / "packed").write_bytes(gzip.compress(EXAMPLE.read_bytes()))
    assert client.solve(tmp_path / "packed") == solution


@pytest.mark.parametrize("with_strategies", [False, True])
def test_progress_carries_strategies_only_if_asked(client, with_strategies):
    reports = []
    solution = client.solve(
        EXAMPLE, on_progress=reports.append, progress_with_strategies=with_strategies
    )
    assert solution == client.solve(EXAMPLE)
    assert reports[0].cost >= solution.cost
    assert all(len(report.strategies) == (4 if with_strategies else 0) for report in reports)


def test_a_cost_may_pass_64_bits(client):
    solution = client.solve(Problem(nodes=[Problem.Node(costs=[FORBIDDEN], usages=[0])] * 20))
    assert solution.cost == 20 * FORBIDDEN
    assert solution.forbidden_entries == 20
    assert solution.usage_limit is None


def test_errors_say_what_is_wrong(client):
    node = Problem.Node(costs=[1], usages=[7], end=1)
    with pytest.raises(shardplan.NoSolutionError):
        client.solve(Problem(nodes=[node], usage_limit=6))
    with pytest.raises(shardplan.BadInputError, match="edge 0 joins node 3"):
        client.solve(Problem(nodes=[node], edges=[Problem.Edge(target=3)]))
    with pytest.raises(shardplan.BadInputError, match="searches"):
        client.solve(EXAMPLE, searches=0)
