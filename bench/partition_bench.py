"""Graph partitions beside the best of twelve METIS runs, and how time and memory grow."""

import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import made_graphs
from contest import peak_megabytes
from metis_runs import Indexes, best_of_twelve, imbalance_of, volume_of
from report import Report
from shardplan import Client
from shardplan.private_server import PrivateServer

PARTS = (4, 8, 32)
SIZES = (1_000_000, 10_000_000)
MOST_GROWTH = 15  # for ten times the edges


@dataclass(frozen=True)
class Measured:
    volume: int
    cpu_seconds: float
    megabytes: float


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def read_edges(path: Path) -> Indexes:
    rows = [line.split() for line in path.read_text().splitlines() if line[:1] not in ("#", "%")]
    if path.suffix == ".graph":
        return np.array([(one, int(two)) for one, row in enumerate(rows[1:], 1) for two in row])
    return np.array([row[:2] for row in rows if row], np.int64)


def instances(data: Path | None) -> Iterator[tuple[str, Indexes]]:
    if data is None:
        print("  Generated graphs only; docs/partition.md says where others are. Pass --data.")
    else:
        for path in sorted((data / "graphs").iterdir()):
            if path.suffix in (".txt", ".graph", ".cites"):
                yield path.name, read_edges(path)
    yield "citations", made_graphs.citations(3000)
    yield "coauthors", made_graphs.coauthors(6000)
    yield "mesh", made_graphs.mesh(100)
    yield "social", made_graphs.social(200_000)


def numbered(edges: Indexes) -> Indexes:
    return np.unique(edges, return_inverse=True)[1].reshape(edges.shape)


def measure(edges: Indexes, parts: int, effort: float = 1, contiguous: bool = False) -> Measured:
    """From a file, on a new server. The answer is scored again here."""
    server = PrivateServer()
    try:
        with tempfile.NamedTemporaryFile("w") as file, Client(server.address) as client:
            for rows in np.array_split(edges, 100):
                file.writelines(f"{source}\t{target}\n" for source, target in rows.tolist())
            file.flush()
            answer = client.partition(file.name, parts, effort=effort, contiguous=contiguous)
        measured = Measured(answer.volume, cpu_seconds(server.pid), peak_megabytes(server.pid))
    finally:
        server.stop()
    owners = np.full(edges.max() + 1, -1)
    for index, part in enumerate(answer.parts):
        owners[list(part.vertices)] = index
    if owners.min() < 0 or volume_of(edges, owners) != answer.volume:
        raise ValueError(f"the parts do not have the stated volume of {answer.volume}")
    if imbalance_of(edges, owners, parts) > 0.03 + 1e-9 and answer.balanced:
        raise ValueError("the parts are not balanced, as is stated")
    return measured


def bench_volumes(report: Report, data: Path | None) -> None:
    report.heading("Partitions: values sent, beside the best of twelve METIS runs")
    print(
        "  graph              edges  parts    METIS     ours   share       CPU  effort 0   ranges"
    )
    shares = []
    for name, given in instances(data):
        edges = numbered(given)
        for parts in PARTS:
            baseline = best_of_twelve(edges, int(edges.max()) + 1, parts)
            ours = measure(edges, parts)
            shares.append(100 * ours.volume / baseline)
            print(
                f"  {name:15}{len(edges):9}{parts:7}{baseline:9}{ours.volume:9}{shares[-1]:6.1f} %"
                f"{ours.cpu_seconds:8.1f} s{measure(edges, parts, effort=0).volume:10}"
                f"{measure(edges, parts, contiguous=True).volume:9}",
                flush=True,
            )
    report.at_most("volume as a share of METIS's, worst case", max(shares), "%", 100)


def bench_growth(report: Report) -> None:
    report.heading("Partitions: a generated social graph in 8 parts, reading included")
    runs = []
    for size in SIZES:
        edges = numbered(made_graphs.social(size))
        runs.append((measure(edges, 8), measure(edges, 8, effort=0)))
        for name, run in zip(("by default", "in one descent"), runs[-1], strict=True):
            print(
                f"  {size:10,} edges {name:15}{run.cpu_seconds:7.1f} CPU s{run.megabytes:7.0f} MB"
                f"   volume {run.volume}",
                flush=True,
            )
    for name, small, large in zip(("by default", "in one descent"), *runs, strict=True):
        growth = large.cpu_seconds / small.cpu_seconds
        report.at_most(f"growth of CPU time {name}", growth, "times", MOST_GROWTH)
        growth = large.megabytes / small.megabytes
        report.at_most(f"growth of peak memory {name}", growth, "times", MOST_GROWTH)


def bench_partition(report: Report, data: Path | None) -> None:
    bench_volumes(report, data)
    bench_growth(report)
