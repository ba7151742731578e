"""A problem file, read and scored with no help from the product."""

import gzip
import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

FORBIDDEN = 10**18


@dataclass(frozen=True)
class Node:
    costs: list[int]
    usages: list[int]
    live: range


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    costs: list[int]  # a row for each option of the source


@dataclass(frozen=True)
class Problem:
    nodes: list[Node]
    edges: list[Edge]
    usage_limit: float


def read_problem(path: Path) -> Problem:
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    problem = json.loads(text)["problem"]
    nodes, edges = problem["nodes"], problem["edges"]
    lives = [range(begin, end) for begin, end in nodes["intervals"]]
    return Problem(
        [Node(*node) for node in zip(nodes["costs"], nodes["usages"], lives, strict=True)],
        [Edge(a, b, costs) for (a, b), costs in zip(edges["nodes"], edges["costs"], strict=True)],
        problem.get("usage_limit", math.inf),
    )


def peak_usage(problem: Problem, choices: Sequence[int]) -> int:
    changes = Counter[int]()
    for node, choice in zip(problem.nodes, choices, strict=True):
        if node.live:
            changes[node.live.start] += node.usages[choice]
            changes[node.live.stop] -= node.usages[choice]
    return max(accumulate(changes[time] for time in sorted(changes)), default=0)


def score(problem: Problem, choices: Sequence[int]) -> int:
    """The exact cost of an answer. Raises ValueError if it is not one, or is over the limit."""
    chosen = list(zip(problem.nodes, choices, strict=True))
    if not all(0 <= choice < len(node.costs) for node, choice in chosen):
        raise ValueError("the answer picks an option that its node lacks")
    if (peak := peak_usage(problem, choices)) > problem.usage_limit:
        raise ValueError(f"the answer uses {peak}, over the limit of {problem.usage_limit}")
    cost = sum(node.costs[choice] for node, choice in chosen)
    for edge in problem.edges:
        columns = len(problem.nodes[edge.target].costs)
        cost += edge.costs[choices[edge.source] * columns + choices[edge.target]]
    return cost
