"""The solver on the instances of the IOPDDL contest, against the best published costs."""

import csv
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

from problem import FORBIDDEN, read_problem
from report import Report
from shardplan.private_server import PrivateServer
from solving import Run, check, timed_solve, warm_client

SEEDS = (0, 1, 2)
FIRST_ANSWER_SECONDS = 1.5
RECORD_SECONDS = 3
MEGABYTES = 400


@dataclass(frozen=True)
class Row:
    first_answer_seconds: float
    record_seconds: float
    megabytes: float
    over_record: float
    gap_percent: float


def read_records(path: Path) -> dict[str, int]:
    with path.open(newline="") as file:
        rows = csv.DictReader(file)
        if not {"instance", "best_published"} <= set(rows.fieldnames or ()):
            raise ValueError(f"{path} needs the columns instance and best_published")
        return {row["instance"]: int(row["best_published"]) for row in rows}


def peak_megabytes(pid: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def solve_on_new_server(path: Path, seed: int, time_limit: float) -> tuple[Run, float]:
    """The run, and the server's peak memory in MB."""
    server = PrivateServer()
    try:
        with warm_client(server.address) as client:
            run = timed_solve(client, path, seed=seed, time_limit=time_limit)
        return run, peak_megabytes(server.pid)
    finally:
        server.stop()


def measure_instance(path: Path, record: int, time_limit: float) -> list[Row]:
    runs = [solve_on_new_server(path, seed, time_limit) for seed in SEEDS]
    problem = read_problem(path)  # only now, or Python's garbage collector would delay the updates
    for run, _ in runs:
        check(run, problem, known_cost=record)
    return [
        Row(
            first_answer_seconds=run.seconds_to_reach(FORBIDDEN - 1),
            record_seconds=run.seconds_to_reach(record),
            megabytes=megabytes,
            over_record=run.answer.cost / record,
            gap_percent=100 * run.answer.gap,
        )
        for run, megabytes in runs
    ]


def summarize(report: Report, rows: list[Row]) -> None:
    first = max(row.first_answer_seconds for row in rows)
    report.at_most("first feasible answer, slowest run", first, "s", FIRST_ANSWER_SECONDS)
    record = max(row.record_seconds for row in rows)
    report.at_most("record reached, slowest run (inf: never)", record, "s", RECORD_SECONDS)
    in_time = sum(row.record_seconds <= RECORD_SECONDS for row in rows)
    report.figure(f"runs that reach it within {RECORD_SECONDS} s", in_time, f"of {len(rows)}")
    report.at_most("peak memory, largest run", max(row.megabytes for row in rows), "MB", MEGABYTES)
    over_record = statistics.geometric_mean(row.over_record for row in rows)
    report.figure("final cost as a share of the record, geometric mean", 100 * over_record, "%")
    report.figure("proven gap, mean", statistics.mean(row.gap_percent for row in rows), "%")


def bench_contest(
    report: Report, folder: Path | None, records_file: Path | None, time_limit: float
) -> None:
    report.heading(f"The contest's instances, {time_limit:g} s a run, reading included")
    if folder is None:
        print("  skipped: they are published apart; docs/performance.md says where. Pass --data.")
        return
    records = read_records(records_file or folder / "records.csv")
    paths = {name: path for name in records if (path := folder / f"{name}.json.gz").exists()}
    if not paths:
        raise ValueError(f"{folder} holds no NAME.json.gz that has a record")
    print("  instance  seed  first answer    record    memory  cost / record  proven gap")
    rows = []
    for name, path in paths.items():
        for seed, row in zip(SEEDS, measure_instance(path, records[name], time_limit), strict=True):
            rows.append(row)
            print(
                f"  {name:8}{seed:6}{row.first_answer_seconds:12.2f} s{row.record_seconds:8.2f} s"
                f"{row.megabytes:7.0f} MB{row.over_record:15.6f}{row.gap_percent:10.3f} %",
                flush=True,
            )
    summarize(report, rows)
