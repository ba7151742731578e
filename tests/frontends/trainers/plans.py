"""Plans from the command line, and what they say in terms that a framework can be asked about."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

ROOT = Path(__file__).parents[3]


def shell(commands, folder):
    environment = os.environ | {"PATH": f"{os.environ['SHARDPLAN_BIN']}:{os.environ['PATH']}"}
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "text": True}
    return subprocess.run(["sh", "-ec", commands], check=True, **options).stdout


def documented(heading, folder):
    """Runs a section's commands in `folder`, and returns their plan and its next block of code."""
    section = (ROOT / "docs/export.md").read_text().split(f"## {heading}\n")[1]
    commands, block = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (folder / "examples").symlink_to(ROOT / "examples")
    shell(commands, folder)
    return Plan(folder / "plan.json"), block


def exported(config, command, target, file):
    """`command` is `plan` or `estimate`, with all its flags."""
    (file.parent / "config.json").write_text(json.dumps(config))
    shell(f"shardplan {command} config.json -o plan.json", file.parent)
    shell(f"shardplan export plan.json --to {target} -o {file.name}", file.parent)
    return Plan(file.parent / "plan.json")


@contextmanager
def fake_rank(rank, world):
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world)
    try:
        yield
    finally:
        dist.destroy_process_group()


class Plan:
    def __init__(self, file):
        self.saved = json.loads(file.read_text())
        self.sizes = {a["name"]: int(a["size"]) for a in self.saved["device_matrix"]["axes"]}
        self.ranks = torch.arange(torch.Size(self.sizes.values()).numel()).view(
            *self.sizes.values()
        )
        self.world = self.ranks.numel()
        self.stages = self.saved["stages"]
        self.degrees = self.saved["degrees"]

    def degree(self, name):
        return int(self.degrees[name])

    def role(self, *names):
        return {a for role in self.saved["roles"] if role["name"] in names for a in role["axes"]}

    def zero_axes(self):
        """Those that split the optimizer's state of the first layer's first norm."""
        parameters = (one for stage in self.stages for one in stage["parameters"])
        norm = next(one for one in parameters if "input_layernorm" in one["tensor"])
        return set(norm["optimizer"].split(".")) - {"_"}

    def group(self, rank, axes):
        """The ranks along `axes`, which are also among the plan's groups if it has any on those."""
        place = (self.ranks == rank).nonzero()[0].tolist()
        index = [slice(None) if a in axes else at for a, at in zip(self.sizes, place, strict=True)]
        ranks = self.ranks[tuple(index)].flatten().tolist()
        listed = [one["ranks"] for one in self.saved["groups"] if set(one["axes"]) == axes]
        assert not listed or ranks in listed
        return ranks

    def layers(self, stage):
        """The recomputation of each of a stage's layers, by its number in the model."""
        return {
            int(match[1]): block["recompute"].removeprefix("RECOMPUTE_").lower()
            for block in self.stages[stage]["blocks"]
            for instruction in block["instructions"]
            if (match := re.fullmatch(r"model\.layers\.(\d+)\.self_attn", instruction["op"]))
        }

    def trades_sequence_for_heads(self):
        blocks = (block for stage in self.stages for block in stage["blocks"])
        instructions = (one for block in blocks for one in block["instructions"])
        attention = next(one for one in instructions if one["op"].endswith(".self_attn"))
        return "cp" in attention["outputs"][0]["layout"].split(",")[2]
