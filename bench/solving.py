"""One streaming call of the solver, timed as its caller sees it."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

from problem import Problem, score
from shardplan import Client, Solution
from shardplan.v1 import solve_pb2

ONE_NODE = solve_pb2.Problem(nodes=[solve_pb2.Problem.Node(costs=[0], usages=[0])])


@dataclass(frozen=True)
class Run:
    answer: Solution
    seconds: float
    arrivals: list[tuple[float, int]]  # the seconds and cost of each update, and of the answer

    def seconds_to_reach(self, goal: int) -> float:
        return min((seconds for seconds, cost in self.arrivals if cost <= goal), default=math.inf)


def warm_client(address: str) -> Client:
    """Returns once the server has started and answered a problem of one node."""
    client = Client(address)
    client.solve(ONE_NODE)
    return client


def timed_solve(client: Client, path: Path, time_limit: float, seed: int = 0) -> Run:
    """On every core. The clock starts before the file is opened."""
    arrivals = []
    start = time.perf_counter()

    def note(solution: Solution) -> None:
        arrivals.append((time.perf_counter() - start, solution.cost))

    answer = client.solve(path, time_limit=time_limit, seed=seed, on_progress=note)
    note(answer)
    return Run(answer, arrivals[-1][0], arrivals)


def check(run: Run, problem: Problem, known_cost: int) -> None:
    """Raises ValueError if the solver claims what is not so. Some answer costs `known_cost`."""
    cost = score(problem, run.answer.strategies)
    if cost != run.answer.cost:
        raise ValueError(f"the solver claims {run.answer.cost} for an answer that costs {cost}")
    if (least := min(claimed for _, claimed in run.arrivals)) < cost:
        raise ValueError(f"the solver reported a cost of {least}, but ended with {cost}")
    if run.answer.lower_bound > min(cost, known_cost):
        raise ValueError(f"the lower bound {run.answer.lower_bound} is above an answer's cost")
