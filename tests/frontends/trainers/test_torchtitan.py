"""torchtitan's own loader, validation, meshes and Trainer, given the exported module."""

import json
import math
import os
import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch.distributed as dist
from plans import documented, exported, fake_rank
from torchtitan.config import ConfigLoader
from torchtitan.distributed import parallelism_context
from torchtitan.distributed.activation_remat import FullActivationRematConfig
from torchtitan.distributed.parallelism_context import DistributedTopology, ParallelismContext
from torchtitan.models import deepseek_v3, llama3, qwen3
from torchtitan.models.common.attention.cp_attention import Ulysses
from torchtitan_recipes.tests.models.deepseek_v3 import deepseek_v3_debugmodel
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel
from torchtitan_recipes.tests.models.qwen3 import qwen3_moe_debug

# torchtitan's debug models, as Hugging Face would describe them.
LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 6,
    "hidden_size": 256,
    "intermediate_size": 768,
    "num_attention_heads": 16,
    "num_key_value_heads": 16,
    "vocab_size": 2048,
}
QWEN = LLAMA | {
    "model_type": "qwen3_moe",
    "num_hidden_layers": 8,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "num_experts": 64,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
}
DEEPSEEK = LLAMA | {
    "model_type": "deepseek_v3",
    "intermediate_size": 1024,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 256,
    "n_routed_experts": 8,
    "n_shared_experts": 2,
    "num_experts_per_tok": 3,
    "q_lora_rank": None,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
MODELS = {
    "llama": (LLAMA, llama3_debugmodel, partial(llama3.build_model_config, "debugmodel")),
    "qwen": (QWEN, qwen3_moe_debug, partial(qwen3.build_model_config, "debugmodel_moe")),
    "deepseek": (
        DEEPSEEK,
        deepseek_v3_debugmodel,
        partial(deepseek_v3.build_model_config, "debugmodel"),
    ),
}
JOB = "--cluster h100:2x8 --global-batch 32 --seq-len 4096"
CONFIGURED = [
    ("llama", "estimate --dp 16"),
    ("llama", "estimate --dp 4 --tp 2 --cp 2 --zero 3 --shard-degree 2 --sequence-parallel"),
    ("llama", "estimate --dp 2 --tp 2 --cp 2 --pp 2 --virtual-stages 2 --zero 1 --recompute full"),
    ("llama", "estimate --dp 2 --cp 8 --zero 3 --precision fp32"),
    ("qwen", "estimate --dp 16 --ep 4 --shard-degree 8 --zero 3"),
    ("qwen", "estimate --dp 8 --ep 8 --pp 2 --zero 1"),
    ("qwen", "estimate --dp 1 --cp 16 --zero 3"),
    ("deepseek", "estimate --dp 8 --cp 2 --zero 3"),
    ("deepseek", "estimate --dp 8 --ep 2 --pp 2 --zero 1"),
    *((model, "plan") for model in MODELS),
    *((model, f"plan --sample {seed}") for model in MODELS for seed in range(3)),
]
TRAINED = [
    "--dp 4",
    "--dp 4 --zero 1",
    "--dp 4 --zero 3 --shard-degree 2 --recompute full",
    "--dp 2 --tp 2 --zero 3 --sequence-parallel",
    "--dp 2 --cp 2 --zero 3 --seq-len 256",
    "--dp 2 --pp 2 --zero 1",
    "--tp 2 --pp 2 --virtual-stages 2",
    "--pp 4 --micro-batch 4",
]


def check_groups(plan, parallelism, rank):
    context = ParallelismContext.from_config(
        parallelism, DistributedTopology(plan.world), dump_folder=""
    )
    shards = plan.zero_axes() - plan.role("cp")
    expected = {name: plan.role(name) for name in ("pp", "dp", "cp", "tp", "ep")}
    expected |= {"dp_shard": shards, "dp_replicate": plan.role("dp") - shards}
    if plan.degree("ep") > 1:
        expected["edp_shard"] = shards - plan.role("ep")
    for name, axes in expected.items():
        mesh = context.get_optional_mesh(name, include_singleton_axes=True)
        assert dist.get_process_group_ranks(mesh.get_group()) == plan.group(rank, axes), name


def check_config(monkeypatch, plan, config):
    sequence, training = int(plan.saved["sequence_length"]), config.training
    assert training.max_context_length == config.model.max_context_length == sequence
    assert training.num_tokens_per_microbatch_per_dp_rank == plan.degree("micro_batch") * sequence
    assert training.num_tokens_per_train_step == int(plan.saved["job"]["global_batch"]) * sequence
    assert config.parallelism.enable_sequence_parallel == plan.degrees["sequence_parallel"]
    layers = [plan.layers(stage) for stage in range(len(plan.stages))]
    remat = {None: "none", FullActivationRematConfig: "full"}
    mode = remat[config.activation_remat and type(config.activation_remat)]
    assert {one for stage in layers for one in stage.values()} == {mode}
    if plan.degree("pp") > 1:
        expected = [[f"layers.{layer}" for layer in stage] for stage in layers]
        expected[0].insert(0, "tok_embeddings")
        expected[-1] += ["norm", "lm_head"]
        assert config.parallelism.pipeline_parallel_module_fqns_per_model_part == expected
    kernel = config.model.layers[0].attention.inner_attention._owner
    assert issubclass(kernel, Ulysses) == plan.trades_sequence_for_heads()
    monkeypatch.setattr(parallelism_context, "device_type", "cpu")
    for rank in range(plan.world):
        with fake_rank(rank, plan.world):
            check_groups(plan, config.parallelism, rank)


@pytest.mark.parametrize(("model", "command"), CONFIGURED)
def test_configurations(model, command, tmp_path, monkeypatch):
    config, recipe, build_model = MODELS[model]
    plan = exported(
        config, f"{command} {JOB} --for torchtitan", "torchtitan", tmp_path / "planned.py"
    )
    configure = runpy.run_path(str(tmp_path / "planned.py"))["configure"]
    check_config(monkeypatch, plan, configure(recipe(), build_model))


def test_the_documented_example(tmp_path, monkeypatch):
    plan, recipes = documented("torchtitan", tmp_path)
    (tmp_path / "recipes.py").write_text(recipes)
    monkeypatch.syspath_prepend(tmp_path)
    config = ConfigLoader().load(["--module", "recipes", "--config", "llama"])
    check_config(monkeypatch, plan, config)
    with pytest.raises(ValueError, match="for 32 layers of width 4096, not 80 of 8192"):
        sys.modules["planned"].configure(None, partial(llama3.build_model_config, "70B"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """For each of TRAINED, its plan and its ranks' reports."""
    job = "estimate --cluster h100:1x4 --global-batch 8 --precision fp32"
    commands = {pins: pins if "--seq-len" in pins else f"{pins} --seq-len 32" for pins in TRAINED}
    folders = {pins: tmp_path_factory.mktemp("run") for pins in TRAINED}
    plans = {
        pins: exported(
            LLAMA, f"{job} {commands[pins]} --for torchtitan", "torchtitan", folder / "planned.py"
        )
        for pins, folder in folders.items()
    }
    home = tmp_path_factory.mktemp("home")
    subprocess.run(
        [sys.executable, Path(__file__).with_name("titan_on_cpu.py"), "4", *folders.values()],
        cwd=home,
        env=os.environ | {"HF_HOME": str(home), "HF_HUB_OFFLINE": "1"},
        check=True,
        timeout=600,
    )
    return {
        pins: (plans[pins], [json.loads(one.read_text()) for one in sorted(folder.glob("rank*"))])
        for pins, folder in folders.items()
    }


def optimizer_elements(plan, stage):
    shapes = {tensor["name"]: tensor["shape"] for tensor in plan.saved["graph"]["tensors"]}
    return sum(
        math.prod(map(int, shapes[one["tensor"]]))
        // math.prod(plan.sizes.get(a, 1) for a in one["optimizer"].replace(",", ".").split("."))
        for one in plan.stages[stage]["parameters"]
    )


@pytest.mark.parametrize("pins", TRAINED)
def test_training_steps(pins, trained):
    plan, reports = trained[pins]
    pp = plan.degree("pp")
    assert len(reports) == plan.world
    for rank, report in enumerate(reports):
        stages = range(rank // (plan.world // pp), len(plan.stages), pp)
        assert report["layers"] == [list(plan.layers(stage)) for stage in stages]
        assert report["elements"] == [optimizer_elements(plan, stage) for stage in stages]
        micro_batches = int(plan.saved["micro_batches"])
        gathers, reductions = (2 * micro_batches, micro_batches) if "--zero 3" in pins else (1, 1)
        assert report["collectives"]["foreach_reduce"] == reductions
        if plan.degree("zero") > 0:
            assert report["collectives"]["foreach_all_gather"] == gathers
    last = reports[-1]
    assert last["tokens"] == 8 * int(plan.saved["sequence_length"])
    assert 0 < last["losses"][1] < last["losses"][0]
