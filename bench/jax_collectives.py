"""The bytes of the collectives that XLA compiles a step to, beside the plan's."""

import importlib
import math
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax

import shardplan.jax
from report import Report
from shardplan import PlanOptions
from shardplan.v1.job_pb2 import RECOMPUTE_FULL
from shardplan.v1.layout_pb2 import Step, StepKind
from shardplan.v1.plan_pb2 import Plan
from shardplan.v1.program_pb2 import PASS_FORWARD, PASS_STEP, Block

MODELS = Path(__file__).parents[1] / "tests" / "clients" / "python" / "jax"
DEVICES = 8
SIZES = {
    "transformer": {"layers": 4, "batch": 32, "length": 128, "width": 256, "vocabulary": 2048},
    "convnet": {"batch": 32, "side": 64, "channels": 128},
}
CASES: list[tuple[str, PlanOptions]] = [
    ("transformer", {"dp": 8, "zero": 0, "micro_batch": 4}),
    ("transformer", {"dp": 8, "zero": 3, "micro_batch": 4}),
    ("transformer", {"dp": 4, "tp": 2, "zero": 0, "micro_batch": 8, "sequence_parallel": False}),
    ("transformer", {"dp": 4, "tp": 2, "zero": 3, "micro_batch": 8, "sequence_parallel": True}),
    ("transformer", {"dp": 4, "cp": 2, "zero": 0, "micro_batch": 8}),
    ("transformer", {"dp": 8, "zero": 0, "micro_batch": 2}),
    ("convnet", {"dp": 8, "zero": 0, "micro_batch": 4}),
    ("convnet", {"dp": 4, "tp": 2, "zero": 0, "micro_batch": 8}),
]
KINDS = {
    "STEP_KIND_ALL_GATHER": "all-gather",
    "STEP_KIND_REDUCE_SCATTER": "reduce-scatter",
    "STEP_KIND_ALL_REDUCE": "all-reduce",
    "STEP_KIND_ALL_TO_ALL": "all-to-all",
    "STEP_KIND_PERMUTE": "collective-permute",
}
COLLECTIVE = re.compile(rf"= (.*?) ({'|'.join(KINDS.values())})\(")
ARRAY = re.compile(r"[a-z]+(\d*)\[([\d,]*)\]")


def planned_bytes(plan: Plan) -> Counter[str]:
    """On one device, for the loss and the gradients, and so without the optimizer's update."""
    stage = plan.stages[0]
    total = _step_bytes(step for x in stage.parameters for step in x.sync)
    total += _step_bytes(step for result in stage.results for step in result.steps)
    for block in stage.blocks:
        total += Counter({k: n * plan.micro_batches for k, n in _block_bytes(block).items()})
    return total


def _block_bytes(block: Block) -> Counter[str]:
    again = block.recompute == RECOMPUTE_FULL
    steps = [s for use in block.uses for s in (*use.forward, *use.backward)]
    steps += [s for use in block.uses if use.regather or again for s in use.forward]
    total = _step_bytes(steps)
    for exchange in (x for instruction in block.instructions for x in instruction.exchanges):
        if exchange.in_pass != PASS_STEP:
            total["all-reduce"] += exchange.bytes * (
                1 + (again and exchange.in_pass == PASS_FORWARD)
            )
    return total


def _step_bytes(steps: Iterable[Step]) -> Counter[str]:
    total = Counter[str]()
    for step in steps:
        if kind := KINDS.get(StepKind.Name(step.kind)):
            total[kind] += step.bytes
    return total


def compiled_bytes(hlo: str, micro_batches: int) -> Counter[str]:
    """Each collective's result on one device. One outside the entry is in the loop."""
    total = Counter[str]()
    times = 1
    for line in hlo.splitlines():
        if not line.startswith(" "):
            times = 1 if line.startswith("ENTRY") else micro_batches
        if found := COLLECTIVE.search(line):
            if found[2] == "reduce-scatter":
                raise ValueError("a reduce-scatter's result is not its largest buffer")
            for bits, dims in ARRAY.findall(found[1]):
                elements = math.prod(int(length) for length in dims.split(",") if length)
                total[found[2]] += times * elements * int(bits or 8) // 8
    return total


def main() -> int:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    sys.path.append(str(MODELS))
    models: Any = importlib.import_module("jax_models")
    report = Report()
    report.heading("Bytes of XLA's collectives over the plan's, on eight host devices")
    for name, pins in CASES:
        loss, *arguments = getattr(models, name)(**SIZES[name])
        options = pins | PlanOptions(pp=1, recompute="none")
        parallel = shardplan.jax.parallelize(loss, *arguments, cluster="h100:1x8", **options)
        hlo = parallel.step.lower(*arguments).compile().as_text() or ""
        planned = planned_bytes(parallel.plan).total()
        compiled = compiled_bytes(hlo, parallel.plan.micro_batches).total()
        words = " ".join(f"{key}={value}" for key, value in pins.items())
        what = f"{name} {words}".replace("sequence_parallel", "sp").replace("micro_batch", "mb")
        report.figure(what, compiled / planned, f"x of {planned / 2**20:.1f} MiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
