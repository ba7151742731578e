"""Runs the benchmarks. Exits 1 if a target is missed, and 2 if a benchmark cannot be run."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from allocate_bench import bench_allocate
from contest import bench_contest
from highs import bench_highs
from partition_bench import bench_partition
from place_bench import bench_place
from report import Report
from report_page_bench import bench_report_page
from shardplan import ShardplanError

NATIVE_PARTS = ("planning", "scale", "cancel", "reshard", "service", "speedups")
SCRIPTS = {"torch": "torch_step.py", "jax": "jax_collectives.py", "predictions": "predictions.py"}
PARTS = (*NATIVE_PARTS, "contest", "highs", "allocate", "place", "partition", "report", *SCRIPTS)
GROUPS = {"solver": ("speedups", "contest", "highs")}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = f"{', '.join(PARTS)}; solver is {', '.join(GROUPS['solver'])}"
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default all of {names}")
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="published data, in iopddl/, buffers/, tables/ and graphs/",
    )
    add("--records", type=Path, metavar="CSV", help="the contest's best costs (iopddl/records.csv)")
    add("--time-limit", type=float, default=10, metavar="SECONDS", help="for our solver (10)")
    add("--highs-time-limit", type=float, default=60, metavar="SECONDS", help="for HiGHS (60)")
    arguments = parser.parse_args()
    parts = [part for name in arguments.parts or PARTS for part in GROUPS.get(name, [name])]
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"no part is named {unknown[0]}; there are {names}")
    arguments.parts = parts
    return arguments


def run_part(part: str, arguments: argparse.Namespace) -> int:
    """Gives the part's exit status."""
    if part in NATIVE_PARTS:
        return subprocess.call([Path(os.environ["SHARDPLAN_BIN"], "shardplan-bench"), part])
    if part in SCRIPTS:
        return subprocess.call([sys.executable, Path(__file__).with_name(SCRIPTS[part])])
    report = Report()
    try:
        if part == "contest":
            folder = arguments.data and arguments.data / "iopddl"
            bench_contest(report, folder, arguments.records, arguments.time_limit)
        elif part == "allocate":
            bench_allocate(report, arguments.data)
        elif part == "place":
            bench_place(report, arguments.data)
        elif part == "partition":
            bench_partition(report, arguments.data)
        elif part == "report":
            bench_report_page(report)
        else:
            bench_highs(report, arguments.time_limit, arguments.highs_time_limit)
    except (OSError, ValueError, ShardplanError, subprocess.CalledProcessError) as error:
        print(f"{part}: {error}", file=sys.stderr)
        return 2
    return min(report.missed, 1)


def main() -> int:
    arguments = parse_arguments()
    statuses = [run_part(part, arguments) for part in arguments.parts]
    return max(status if status in (0, 1) else 2 for status in statuses)


if __name__ == "__main__":
    sys.exit(main())
