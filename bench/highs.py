"""Our solver beside HiGHS, on the problems that `shardplan plan` writes for three models."""

import math
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from dataclasses import dataclass
from pathlib import Path

import highspy

from linearisation import Program, choices_in, highs_model, linearise
from problem import FORBIDDEN, Problem, read_problem, score
from report import Report
from shardplan import Client
from shardplan.private_server import PrivateServer
from solving import ONE_NODE, check, timed_solve, warm_client

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
# Memory is tight or tp is pinned. Otherwise a classic layout wins, and its problem leaves next to
# nothing to choose.
JOBS = {
    "llama-3-8b": "--cluster h100:2x8 --global-batch 64 --seq-len 8192 --memory-limit 24GiB",
    "mixtral-8x7b": "--cluster h100:8x8 --global-batch 128 --seq-len 4096 --memory-limit 28GiB "
    "--tp 4 --cp 1 --pp 1 --recompute none",
    "llama-3.1-405b": "--cluster h100:128x8 --global-batch 512 --seq-len 8192 --tp 8",
}
THREADS = os.cpu_count() or 1  # as many as our solver may use
OUR_RUNS = 5
TIMES_SOONER = 100


@dataclass(frozen=True)
class HighsRun:
    status: str
    cost: int | None
    found_seconds: float  # until it first held its final answer, or gave up without one
    seconds: float


def write_problem(model: str, job: str, path: Path) -> None:
    program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
    plan = [str(program), "plan", str(EXAMPLES / f"{model}.json"), *job.split()]
    subprocess.run([*plan, "--write-problem", str(path)], check=True, stdout=subprocess.DEVNULL)


def run_highs(problem: Problem, program: Program, time_limit: float) -> HighsRun:
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", THREADS)
    highs.setOptionValue("time_limit", float(time_limit))
    if highs.passModel(highs_model(program)) == highspy.HighsStatus.kError:
        raise ValueError("HiGHS refused the model")
    improved = []
    highs.cbMipImprovingSolution.subscribe(lambda _: improved.append(time.perf_counter()))
    start = time.perf_counter()
    highs.run()
    end = time.perf_counter()
    solution = highs.getSolution()
    cost = score(problem, choices_in(program, solution.col_value)) if solution.value_valid else None
    status = highs.modelStatusToString(highs.getModelStatus()).lower()
    return HighsRun(status, cost, max(improved, default=end) - start, end - start)


def seconds_for_nothing(client: Client) -> float:
    """What a streaming call takes when there is nothing to solve."""
    calls = timeit.repeat(
        lambda: client.solve(ONE_NODE, on_progress=lambda _: None), number=1, repeat=OUR_RUNS
    )
    return statistics.median(calls)


def solver_seconds(path: Path, goal: int) -> tuple[float, float]:
    """Until our solver reaches `goal`, and until it ends. Like HiGHS, it has the problem loaded."""
    program = Path(os.environ["SHARDPLAN_BIN"], "shardplan-time-solver")
    reached, ended = subprocess.check_output([str(program), str(path), str(goal)]).split()
    return float(reached), float(ended)


def compare(
    report: Report, client: Client, path: Path, time_limit: float, highs_time_limit: float
) -> None:
    ours = [timed_solve(client, path, time_limit) for _ in range(OUR_RUNS)]
    problem = read_problem(path)
    program = linearise(problem)
    theirs = run_highs(problem, program, highs_time_limit)
    goal = FORBIDDEN - 1 if theirs.cost is None else theirs.cost
    for run in ours:
        check(run, problem, known_cost=goal)
    matched, finished = solver_seconds(path, goal)
    called = statistics.median(run.seconds_to_reach(goal) for run in ours)
    worst = max((run.answer for run in ours), key=lambda answer: answer.cost)

    print(
        f"  {len(problem.nodes)} nodes, {len(problem.edges)} edges, {len(program.costs)} variables"
    )
    if worst.usage_limit:
        report.figure(
            "our answer's share of the memory limit",
            100 * worst.peak_usage / worst.usage_limit,
            "%",
        )
    report.figure("HiGHS reaches its final cost", theirs.found_seconds * 1e3, "ms")
    report.figure(f"HiGHS ends: {theirs.status}", theirs.seconds * 1e3, "ms")
    report.figure("we reach that cost or a lower one", matched * 1e3, "ms")
    report.figure(f"we end, with a proven gap of {worst.gap:.4%}", finished * 1e3, "ms")
    report.figure(
        "HiGHS's cost above ours", 100 * ((theirs.cost or math.inf) / worst.cost - 1), "%"
    )
    report.figure("the same cost through the Python client", called * 1e3, "ms")
    report.figure("sooner to the end", theirs.seconds / finished, "x")
    report.at_least("sooner to that cost", theirs.found_seconds / matched, "x", TIMES_SOONER)


def bench_highs(report: Report, time_limit: float, highs_time_limit: float) -> None:
    server = PrivateServer()
    with tempfile.TemporaryDirectory() as folder, warm_client(server.address) as client:
        report.heading(f"Beside HiGHS {highspy.Highs().version()}, each on {THREADS} threads")
        report.figure("our call, on a problem of one node", seconds_for_nothing(client) * 1e3, "ms")
        for model, job in JOBS.items():
            report.heading(f"{model} {job}")
            path = Path(folder, f"{model}.json")
            write_problem(model, job, path)
            compare(report, client, path, time_limit, highs_time_limit)
    server.stop()
