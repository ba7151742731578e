"""`export --to torch`, loaded as docs/export.md says, against the plan's shards."""

import json
import math
import os
import re
import subprocess
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.tensor import distribute_tensor

from shardplan.torch.layouts import Mesh
from shardplan.torch.regions import take

ROOT = Path(__file__).parents[4]
SECTION = (ROOT / "docs/export.md").read_text().split("## DTensor placements")[1]
COMMANDS, LOADER = re.findall(r"```\w+\n(.*?)```", SECTION, re.DOTALL)

GPT2 = {"model_type": "gpt2", "n_layer": 2, "n_embd": 16, "n_head": 4, "vocab_size": 37}
MIXTRAL = {
    "model_type": "mixtral",
    "num_hidden_layers": 2,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "vocab_size": 64,
}
JOB = "model.json --cluster h100:1x4 --global-batch 8 --seq-len 16 -o plan.json"
PLANS = [
    (GPT2, f"estimate {JOB} --dp 2 --tp 2 --zero 3"),
    (GPT2, f"estimate {JOB} --dp 2 --pp 2 --zero 1"),
    (GPT2, f"estimate {JOB} --dp 2 --cp 2 --zero 2"),
    (MIXTRAL, f"estimate {JOB} --dp 2 --ep 2 --tp 2 --zero 3"),
    (MIXTRAL, f"estimate {JOB} --dp 4 --ep 2 --zero 3"),
    *(
        (model, f"plan {JOB} --for torch --sample {seed}")
        for model in (GPT2, MIXTRAL)
        for seed in range(4)
    ),
]


def exported(commands, folder, programs):
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", commands], cwd=folder, env=environment, check=True)
    return [json.loads((folder / name).read_text()) for name in ("plan.json", "placements.json")]


def check_parameter(loader, mesh, ours, entry, planned, used_layouts):
    whole = torch.arange(math.prod(entry["shape"]), dtype=torch.float64).view(entry["shape"])
    viewed = whole.view(entry.get("view", entry["shape"]))

    def placements(listed):
        return [loader["placement"](*one) for one in listed]

    def check(tensor, layout):
        cuts, _, pending = layout.partition("/sum=")
        summed = [mesh.mesh_dim_names[i] for i, p in enumerate(tensor.placements) if p.is_partial()]
        assert ".".join(summed) == pending
        assert torch.equal(tensor.full_tensor(), viewed), layout
        expected = take(whole, ours.region(whole.shape, cuts))
        assert tensor.to_local().numel() == expected.numel(), layout
        assert pending or torch.equal(tensor.to_local().flatten(), expected.flatten()), layout

    stored = loader["shard"](whole, entry, mesh)
    check(stored, planned["stored"])
    for key in ("gradient", "optimizer"):
        check(distribute_tensor(viewed, mesh, placements(entry[key])), planned[key])
    for use, layout in zip(entry["used"], used_layouts, strict=True):
        wanted = placements(use["placements"])
        if any(one.is_partial() for one in wanted):
            check(distribute_tensor(viewed, mesh, wanted), layout)
        else:
            check(stored.redistribute(mesh, wanted), layout)


def check_exports(pairs, wanted=""):
    """Returns how many parameters this rank checked in each, of those whose names match."""
    loader = {}
    exec(LOADER, loader)
    counts = []
    for plan, export in pairs:
        position, mesh = loader["stage_mesh"](export, "cpu")
        sizes = {axis["name"]: int(axis["size"]) for axis in plan["device_matrix"]["axes"]}
        ours = Mesh(sizes, dist.get_rank())
        counts.append(0)
        for planned, stage in zip(plan["stages"], export["stages"], strict=True):
            assert list(stage["parameters"]) == [one["tensor"] for one in planned["parameters"]]
            uses = [use for block in planned["blocks"] for use in block["uses"]]
            for parameter in planned["parameters"] if stage["position"] == position else []:
                name = parameter["tensor"]
                if re.search(wanted, name):
                    layouts = [use["layout"] for use in uses if use["tensor"] == name]
                    entry = stage["parameters"][name]
                    check_parameter(loader, mesh, ours, entry, parameter, layouts)
                    counts[-1] += 1
    return counts


def test_dtensors_hold_the_plans_shards(ranks, programs, tmp_path):
    pairs = []
    for model, command in PLANS:
        (tmp_path / "model.json").write_text(json.dumps(model))
        commands = f"shardplan {command}\nshardplan export plan.json --to torch -o placements.json"
        pairs.append(exported(commands, tmp_path, programs))
    text = json.dumps([export for _, export in pairs])
    assert all(f'"{word}"' in text for word in ("_StridedShard", "Partial", "view", "aliases"))
    counts = ranks.run(4, check_exports, pairs, r"^(?!.*\.1\.)")  # layer 1 is like layer 0
    assert all(sum(by_rank) > 0 for by_rank in zip(*counts, strict=True))


def test_the_documented_example(ranks, programs, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    pair = exported(COMMANDS, tmp_path, programs)
    fused = pair[1]["stages"][0]["parameters"]["transformer.h.0.attn.c_attn.weight"]
    assert fused["view"] == [768, 3, 768]
    assert ranks.run(4, check_exports, [pair], r"h\.0\.attn\.c_attn") == [[2]] * 4
