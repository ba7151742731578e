"""Megatron's own parser, configuration, rank groups and stage layout, given the exported flags."""

import json
import sys
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.transformer.transformer_block import get_num_layers_to_build
from megatron.core.transformer.transformer_layer import get_transformer_layer_offset
from megatron.training.argument_utils import pretrain_cfg_container_from_args
from megatron.training.arguments import parse_args, validate_args
from plans import documented, exported, fake_rank, shell

LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 10,
    "hidden_size": 1024,
    "intermediate_size": 2048,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "vocab_size": 64000,
}
GROUPED = LLAMA | {"num_key_value_heads": 2}
MIXTRAL = LLAMA | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
JOB = "--cluster h100:2x8 --global-batch 32 --seq-len 4096"
CLASSIC = [
    (LLAMA, "--dp 16"),
    (LLAMA, "--dp 8 --tp 2 --zero 1 --shard-degree 4 --precision fp32"),
    (LLAMA, "--dp 8 --tp 2 --optimizer sgd"),
    (LLAMA, "--dp 8 --tp 2 --zero 2 --recompute selective --attention plain"),
    (LLAMA, "--dp 8 --cp 2 --zero 3 --shard-degree 2 --micro-batch 2"),
    (LLAMA, "--dp 4 --cp 4 --zero 1"),
    (GROUPED, "--dp 2 --tp 2 --cp 2 --pp 2 --zero 1 --sequence-parallel --recompute full"),
    (LLAMA, "--dp 4 --pp 4 --virtual-stages 2 --zero 1"),
    (LLAMA, "--dp 4 --pp 4 --virtual-stages 3"),
    (LLAMA, "--dp 8 --pp 2 --virtual-stages 2 --zero 3"),
    (MIXTRAL, "--dp 4 --ep 2 --tp 2 --pp 2 --zero 1 --sequence-parallel"),
    (MIXTRAL, "--dp 16 --ep 4 --shard-degree 8 --zero 3"),
    (MIXTRAL, "--dp 8 --cp 2 --zero 1"),
]
SEARCHED = [
    (LLAMA, "--pp 4"),
    (MIXTRAL, ""),
    *((model, f"--sample {seed}") for model in (GROUPED, MIXTRAL) for seed in range(5)),
]


def model_flags(config):
    experts = (
        f"--num-experts {config['num_local_experts']}" if "num_local_experts" in config else ""
    )
    return f"""--num-layers {config["num_hidden_layers"]} --hidden-size {config["hidden_size"]}
        --ffn-hidden-size {config["intermediate_size"]} {experts}
        --num-attention-heads {config["num_attention_heads"]} --group-query-attention
        --num-query-groups {config["num_key_value_heads"]} --max-position-embeddings 8192
        --swiglu --disable-bias-linear --normalization RMSNorm --position-embedding-type rope
        --no-rope-fusion
        --untie-embeddings-and-output-weights --tokenizer-type NullTokenizer
        --vocab-size {config["vocab_size"]} --mock-data --lr 1e-4 --train-iters 1""".split()


def configuration(monkeypatch, plan, flags, config):
    # Validation asks which GPU there is, and nothing else of it.
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=9))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    monkeypatch.setenv("WORLD_SIZE", str(plan.world))
    monkeypatch.setenv("CUDA_DEVICE_MAX_CONNECTIONS", "8" if plan.degree("zero") >= 2 else "1")
    words = shell(f"printf '%s\\n' {flags.read_text()}", flags.parent)
    assert words == shell(f"xargs -a {flags.name} printf '%s\\n'", flags.parent)
    monkeypatch.setattr(sys, "argv", ["pretrain_gpt.py", *words.split(), *model_flags(config)])
    container = pretrain_cfg_container_from_args(validate_args(parse_args()))
    container.validate()
    container.finalize()
    return container


def check_settings(plan, container):
    model, ddp = container.model.transformer, container.ddp
    assert container.get_data_parallel_size() == plan.degree("dp")
    assert container.train.micro_batch_size == plan.degree("micro_batch")
    assert container.train.global_batch_size == int(plan.saved["job"]["global_batch"])
    assert model.max_seq_length_per_sample == int(plan.saved["sequence_length"])
    assert model.sequence_parallel == plan.degrees["sequence_parallel"]
    stages = {"optim_grads": 2, "optim_grads_params": 3}
    fsdp = ddp.use_megatron_fsdp and stages[ddp.data_parallel_sharding_strategy]
    assert (fsdp or int(ddp.use_distributed_optimizer)) == plan.degree("zero")
    if plan.degree("cp") > 1:
        assert model.cp_comm_type == ("a2a" if plan.trades_sequence_for_heads() else "all_gather")


def check_stages(plan, model):
    pp, virtual = model.pipeline_model_parallel_size, model.virtual_pipeline_model_parallel_size
    assert pp * (virtual or 1) == len(plan.stages)
    for stage in range(parallel_state.get_pipeline_model_parallel_rank(), len(plan.stages), pp):
        where = {"vp_stage": stage // pp if virtual else None}
        first = get_transformer_layer_offset(model, **where)
        held = get_num_layers_to_build(model, **where)
        recomputed = model.recompute_num_layers if model.recompute_method == "block" else held
        assert plan.layers(stage) == {
            first + place: (place < recomputed and model.recompute_granularity) or "none"
            for place in range(held)
        }


def check_groups(plan, container, rank):
    model = container.model.transformer
    parallel_state.initialize_model_parallel(
        model.tensor_model_parallel_size,
        model.pipeline_model_parallel_size,
        model.virtual_pipeline_model_parallel_size,
        context_parallel_size=model.context_parallel_size,
        expert_model_parallel_size=model.expert_model_parallel_size,
        expert_tensor_parallel_size=model.expert_tensor_parallel_size,
        num_distributed_optimizer_instances=container.ddp.num_distributed_optimizer_instances,
        order="tp-cp-ep-pp-dp" if container.dist.use_tp_pp_dp_mapping else "tp-cp-ep-dp-pp",
        create_gloo_process_groups=False,
    )

    def check(group, axes):
        assert dist.get_process_group_ranks(group) == plan.group(rank, axes)

    check(parallel_state.get_tensor_model_parallel_group(), plan.role("tp"))
    check(parallel_state.get_context_parallel_group(), plan.role("cp"))
    check(parallel_state.get_pipeline_model_parallel_group(), plan.role("pp"))
    check(parallel_state.get_data_parallel_group(), plan.role("dp"))
    check(parallel_state.get_expert_model_parallel_group(), plan.role("ep"))
    check(parallel_state.get_expert_tensor_parallel_group(), plan.role("tp"))
    check(parallel_state.get_expert_data_parallel_group(), plan.role("dp", "cp") - plan.role("ep"))
    if plan.degree("zero") > 0:
        shards = parallel_state.get_data_parallel_group(True, partial_data_parallel=True)
        check(shards, plan.zero_axes())
        shards = parallel_state.get_expert_data_parallel_group(partial_expert_data_parallel=True)
        check(shards, plan.zero_axes() - plan.role("ep"))


def check_flags(monkeypatch, plan, flags, config):
    container = configuration(monkeypatch, plan, flags, config)
    check_settings(plan, container)
    for rank in range(plan.world):
        with fake_rank(rank, plan.world):
            try:
                check_groups(plan, container, rank)
                check_stages(plan, container.model.transformer)
            finally:
                parallel_state.destroy_model_parallel()


@pytest.mark.parametrize(("config", "pins"), CLASSIC, ids=[pins for _, pins in CLASSIC])
def test_classic_plans(config, pins, tmp_path, monkeypatch):
    flags = tmp_path / "flags.txt"
    plan = exported(config, f"estimate {JOB} --for megatron {pins}", "megatron", flags)
    check_flags(monkeypatch, plan, flags, config)


@pytest.mark.parametrize(("config", "pins"), SEARCHED)
def test_plans_for_megatron(config, pins, tmp_path, monkeypatch):
    flags = tmp_path / "flags.txt"
    plan = exported(config, f"plan {JOB} --for megatron {pins}", "megatron", flags)
    check_flags(monkeypatch, plan, flags, config)


def test_recomputing_the_first_layers(tmp_path, monkeypatch):
    flags = tmp_path / "flags.txt"
    command = f"plan {JOB} --for megatron --dp 16 --zero 1 --micro-batch 2 --memory-limit 6GiB"
    plan = exported(LLAMA, command, "megatron", flags)
    assert set(plan.layers(0).values()) == {"full", "none"}
    check_flags(monkeypatch, plan, flags, LLAMA)


def test_the_documented_example(tmp_path, monkeypatch):
    plan, shown = documented("Megatron", tmp_path)
    assert shown.split() == (tmp_path / "flags.txt").read_text().split()
    config = json.loads((tmp_path / "examples/llama-3-8b.json").read_text())
    check_flags(monkeypatch, plan, tmp_path / "flags.txt", config)
