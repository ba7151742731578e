"""`place` on recommendation models: its time, and its placements beside TorchRec's planner's."""

import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path

from report import Report

# File, cluster, global batch, and GiB a device.
PUBLISHED = (
    ("criteo_kaggle.csv", "a100-40gb:1x4", 8192, 32),
    ("mlperf_dlrm_dcnv2.csv", "a100-80gb:1x8", 65536, 64),
    ("mlperf_dlrm_dcnv2.csv", "a100-80gb:4x8", 65536, 64),
    ("mlperf_dlrm_dcnv2.csv", "a100-40gb:1x2", 8192, 32),
    ("torchrec_example_1935.csv", "a100-80gb:12x8", 245760, 64),
)
GENERATED = (("30.csv", "a100-80gb:1x8", 65536, 64), ("2000.csv", "a100-80gb:12x8", 245760, 64))
MOST_SECONDS = 2


def write_tables(folder: Path, count: int) -> None:
    draw = random.Random(count)
    lines = ["name,rows,dim,pooling_factor"]
    for index in range(count):
        rows, dim = int(10 ** draw.uniform(1, 7)), draw.choice((16, 64, 128, 256))
        lines.append(f"t{index},{rows},{dim},{10 ** draw.uniform(0, 2):.2f}")
    (folder / f"{count}.csv").write_text("\n".join(lines))


def bench_place(report: Report, data: Path | None) -> None:
    bench = Path(__file__).parent
    with tempfile.TemporaryDirectory() as scratch:
        if data is None:
            report.heading("place: on generated tables, since there is no --data FOLDER")
            write_tables(Path(scratch), 30)
            write_tables(Path(scratch), 2000)
        folder = data / "tables" if data else Path(scratch)
        cases = [(str(folder / case[0]), *case[1:]) for case in (PUBLISHED if data else GENERATED)]
        report.heading("place: the whole command, with --json")
        for path, cluster, batch, gib in cases:
            program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
            flags = [f"--cluster={cluster}", f"--global-batch={batch}", f"--memory-limit={gib}GiB"]
            start = time.monotonic()
            subprocess.run(
                [program, "place", path, *flags, "--json"], check=True, stdout=subprocess.DEVNULL
            )
            seconds = time.monotonic() - start
            report.at_most(f"{Path(path).stem} on {cluster}", seconds, "s", MOST_SECONDS)
        python = [str(bench.parent / "dev"), "frontends", "torchrec", "--python"]
        subprocess.run([*python, bench / "place_torchrec.py", json.dumps(cases)], check=True)
