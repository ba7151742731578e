"""Static memory plans: MiniMalloc's instances and model traces, or generated ones."""

import csv
import os
import random
import re
from dataclasses import dataclass
from pathlib import Path

from report import Report
from shardplan import Client
from shardplan.private_server import PrivateServer
from shardplan.v1.allocate_pb2 import AllocateResponse, Buffer

SECONDS_EACH = 20
HARD_CPU_SECONDS = 8
VARIANTS = 10
SIDE = 1024


@dataclass(frozen=True)
class Instance:
    name: str
    buffers: list[Buffer]
    capacity: int | None = None


def read_instance(path: Path) -> Instance:
    """A name such as A.1048576.csv gives a capacity."""
    with path.open(newline="") as file:
        buffers = [
            Buffer(
                id=row["id"],
                lower=int(row["lower"]),
                upper=int(row["upper"]),
                size=int(row["size"]),
            )
            for row in csv.DictReader(file)
        ]
    named = re.fullmatch(r"(.+)\.(\d+)", path.stem)
    return Instance(named[1], buffers, int(named[2])) if named else Instance(path.stem, buffers)


def perfect_packing(count: int, seed: int) -> Instance:
    """A square, cut in time or in size again and again."""
    dice = random.Random(seed)
    boxes = [(0, SIDE, SIDE)]
    while len(boxes) < count:
        [at] = dice.choices(range(len(boxes)), [(b - a - 1) * (size - 1) for a, b, size in boxes])
        lower, upper, size = boxes.pop(at)
        time, part = dice.randrange(lower + 1, upper), dice.randrange(1, size)
        in_time = [(lower, time, size), (time, upper, size)]
        boxes += dice.choice([in_time, [(lower, upper, part), (lower, upper, size - part)]])
    buffers = [
        Buffer(id=str(n), lower=a, upper=b, size=size) for n, (a, b, size) in enumerate(boxes)
    ]
    return Instance(f"a square in {count} pieces", buffers, SIDE)


def training_trace(layers: int) -> Instance:
    """Each layer saves a value for its backward pass, and both passes use two short-lived ones."""
    dice = random.Random(layers)
    lives = [(layer, 2 * layers - layer) for layer in range(layers)]
    lives += [(time, time + dice.randint(1, 4)) for time in range(2 * layers) for _ in range(2)]
    buffers = [
        Buffer(id=str(n), lower=lower, upper=upper, size=512 << dice.randrange(12))
        for n, (lower, upper) in enumerate(lives)
    ]
    return Instance(f"a generated step of {len(buffers)} buffers", buffers)


def variant(buffers: list[Buffer], number: int) -> list[Buffer]:
    """The rows shuffled, and every other time with time reversed."""
    if number % 2:
        buffers = [Buffer(id=b.id, lower=-b.upper, upper=-b.lower, size=b.size) for b in buffers]
    return random.Random(number).sample(buffers, len(buffers))


def check_layout(instance: Instance, buffers: list[Buffer], answer: AllocateResponse) -> None:
    offsets = {placed.id: placed.offset for placed in answer.buffers}
    live: list[tuple[int, int, int]] = []
    for buffer in sorted(buffers, key=lambda one: one.lower):
        begin, end, now = offsets[buffer.id], offsets[buffer.id] + buffer.size, buffer.lower
        live = [other for other in live if other[0] > now]
        if begin < 0 or end > answer.size or any(a < end and begin < b for _, a, b in live):
            raise ValueError(f"{instance.name}: buffer {buffer.id} is badly placed")
        live.append((buffer.upper, begin, end))


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def bench_capacities(report: Report, client: Client, pid: int, instances: list[Instance]) -> None:
    total = 0.0
    for instance in instances:
        seconds = []
        for number in range(VARIANTS):
            buffers, start = variant(instance.buffers, number), cpu_seconds(pid)
            answer = client.allocate(
                buffers, capacity=instance.capacity, time_limit=SECONDS_EACH, seed=number
            )
            seconds.append(cpu_seconds(pid) - start)
            check_layout(instance, buffers, answer)
        report.figure(
            f"{instance.name}: mean of {VARIANTS} variants", sum(seconds) / VARIANTS, "CPU s"
        )
        report.figure(f"{instance.name}: the slowest", max(seconds), "CPU s")
        total += sum(seconds) / VARIANTS
    report.at_most(
        f"all {len(instances)} within their capacities", total, "CPU s", HARD_CPU_SECONDS
    )


def bench_least_size(report: Report, client: Client, pid: int, instance: Instance) -> None:
    start = cpu_seconds(pid)
    answer = client.allocate(instance.buffers)
    report.figure(f"{instance.name}: time", cpu_seconds(pid) - start, "CPU s")
    if len(instance.buffers) <= 20_000:  # this check takes time in their square
        check_layout(instance, instance.buffers, answer)
    over = [100 * (size / answer.live_load - 1) for size in (answer.heuristic_size, answer.size)]
    report.figure(f"{instance.name}: heuristic over the load", over[0], "%")
    report.at_most(f"{instance.name}: over the load", over[1], "%", 0.2)


def bench_allocate(report: Report, data: Path | None) -> None:
    paths = sorted((data / "buffers").glob("*.csv")) if data else []
    instances = [read_instance(path) for path in paths if path.name != "targets.csv"]
    if instances:
        report.heading("Memory plans")
    else:
        report.heading(
            "Memory plans, on generated instances only (--data FOLDER reads FOLDER/buffers)"
        )
        instances = [perfect_packing(count, seed=count) for count in (150, 200, 250)]
    server = PrivateServer()
    try:
        with Client(server.address) as client:
            client.allocate([])
            bench_capacities(report, client, server.pid, [one for one in instances if one.capacity])
            for instance in [*instances, training_trace(6_000), training_trace(60_000)]:
                if not instance.capacity:
                    bench_least_size(report, client, server.pid, instance)
    finally:
        server.stop()
