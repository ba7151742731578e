"""MindSpore reads our strategy files, and we read those that its code writes."""

import mindspore
import numpy as np
import pytest
from mindspore.parallel import (
    build_searched_strategy,
    merge_pipeline_strategys,
    rank_list_for_transform,
    transform_checkpoint_by_rank,
)
from mindspore.train import node_strategy_pb2

PLANS = [
    "--dp 8 --zero 0",
    "--dp 8 --zero 3",
    "--dp 8 --zero 2 --shard-degree 4",
    "--dp 4 --tp 2 --zero 0",
    "--dp 4 --tp 2 --zero 1",
    "--dp 2 --tp 4 --zero 3",  # more ranks than key-value heads
    "--dp 2 --tp 2 --pp 2 --zero 1",
    "--dp 4 --pp 2 --virtual-stages 2 --zero 0",
    *(f"--sample {seed}" for seed in range(4)),
]


def whole_parameters(plan):
    """Every element has a value of its own."""
    shapes = {
        tensor["name"]: [int(length) for length in tensor["shape"]]
        for tensor in plan["graph"]["tensors"]
        if tensor["kind"] == "parameter"
    }
    return {
        name: np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        for name, shape in shapes.items()
    }


def shards_of(plan, rank):
    """What the rank's optimizer holds, read off the plan as docs/plans.md says."""
    sizes = {axis["name"]: int(axis["size"]) for axis in plan["device_matrix"]["axes"]}
    place = dict(zip(sizes, np.unravel_index(rank, list(sizes.values())), strict=True))
    whole = whole_parameters(plan)
    shards = {}
    for stage in plan["stages"][place["pp"] :: sizes["pp"]]:
        for parameter in stage["parameters"]:
            shard = whole[parameter["tensor"]]
            for dim, entry in enumerate(parameter["optimizer"].split(",")):
                for axis in [] if entry == "_" else entry.split("."):
                    shard = np.split(shard, sizes[axis], dim)[place[axis]]
            shards[parameter["tensor"]] = shard
    return shards


def save(path, arrays):
    items = [{"name": name, "data": mindspore.Tensor(data)} for name, data in arrays.items()]
    mindspore.save_checkpoint(items, str(path))
    return str(path)


def load(path):
    return {name: value.asnumpy() for name, value in mindspore.load_checkpoint(str(path)).items()}


def assert_mindspore_slices_as(plan, strategy, folder):
    whole = save(folder / "whole.ckpt", whole_parameters(plan))
    for rank in range(8):
        sliced = folder / f"rank{rank}.ckpt"
        transform_checkpoint_by_rank(rank, {0: whole}, str(sliced), None, strategy)
        theirs, ours = load(sliced), shards_of(plan, rank)
        assert ours
        for name, shard in ours.items():
            np.testing.assert_array_equal(theirs[name], shard, f"{name} on {rank}", strict=True)


@pytest.mark.parametrize("ending", ["ckpt", "json"])
@pytest.mark.parametrize("flags", PLANS)
def test_mindspore_slices_a_checkpoint_into_the_plans_shards(planner, flags, ending):
    plan = planner.plan(f"--for mindspore {flags}")
    assert_mindspore_slices_as(plan, planner.export(f"strategy.{ending}"), planner.folder)


@pytest.mark.parametrize("flags", PLANS[:8])
def test_mindspore_joins_the_plans_shards(planner, flags):
    plan = planner.plan(f"--for mindspore {flags}")
    strategy = planner.export("strategy.ckpt")
    files = {
        rank: save(planner.folder / f"rank{rank}.ckpt", shards_of(plan, rank))
        for rank in rank_list_for_transform(0, strategy, None)
    }
    transform_checkpoint_by_rank(0, files, str(planner.folder / "joined.ckpt"), strategy, None)
    joined = load(planner.folder / "joined.ckpt")
    for name, whole in whole_parameters(plan).items():
        np.testing.assert_array_equal(joined[name], whole, name, strict=True)


def test_the_protobuf_is_byte_for_byte_what_mindspore_would_write(planner):
    planner.plan("--for mindspore --dp 4 --tp 2 --zero 1")
    planner.export("strategy.ckpt")
    content = (planner.folder / "strategy.ckpt").read_bytes()
    message = node_strategy_pb2.ParallelStrategyMap.FromString(content)
    message.DiscardUnknownFields()
    assert message.SerializeToString() == content
    strategies = {
        item.node_name: [list(counts.dim) for counts in item.parallel_strategys.parallel_strategy]
        for item in message.parallel_strategy_item
    }
    assert strategies["MatMul_model.layers.0.self_attn.q_proj.weight"] == [[4, 1], [2, 1]]
    assert strategies["MatMul_model.layers.0.self_attn.o_proj.weight"] == [[4, 2], [1, 2]]


@pytest.mark.parametrize("ending", ["ckpt", "json"])
def test_stages_merged_by_mindspore_are_our_whole_file_and_pin_the_plan(planner, ending):
    plan = planner.plan("--for mindspore --dp 2 --tp 2 --pp 2 --virtual-stages 1 --zero 3")
    (planner.folder / "stages").mkdir()
    for stage in range(2):
        planner.export(f"stages/{stage}.{ending}", "--stage", stage)
    merged = str(planner.folder / f"merged.{ending}")
    merge_pipeline_strategys(str(planner.folder / "stages"), merged)
    ours = build_searched_strategy(planner.export(f"whole.{ending}"))
    assert {name[:2] for name in ours} == {"0-", "1-"}
    assert build_searched_strategy(merged) == ours

    again = planner.plan(f"--strategy-file {merged} --for mindspore --virtual-stages 1")
    assert again["device_matrix"] == plan["device_matrix"]
    assert optimizer_layouts(again) == optimizer_layouts(plan)


def optimizer_layouts(plan):
    return {
        parameter["tensor"]: parameter["optimizer"]
        for stage in plan["stages"]
        for parameter in stage["parameters"]
    }


def test_a_file_in_mindspores_own_messages_pins_the_slices_that_mindspore_derives(planner):
    """Its compiler writes whole matrices, -1 for all holders, and the optimizer's own state."""
    message = node_strategy_pb2.ParallelStrategyMap(current_stage=1)
    for name in optimizer_layouts(planner.plan("")) | {"moment1.lm_head.weight": ""}:
        layout = message.parallel_layout_item.add(param_name=name).parallel_layouts
        layout.dev_matrix.add(dim=[2, 2, 2])
        is_norm = "norm" in name
        if is_norm:
            layout.tensor_map.add(dim=[-1])
        else:
            layout.tensor_map.add(dim=[-1, 0] if "o_proj" in name or "down" in name else [0, -1])
        layout.param_split_shape.add()
        layout.indices_offset.add()
        layout.field = 0
        layout.opt_weight_shard_step = 0 if is_norm else 2
        layout.opt_weight_shard_size = 0 if is_norm else -1
    theirs = planner.folder / "theirs.ckpt"
    theirs.write_bytes(message.SerializeToString())

    plan = planner.plan("--strategy-file theirs.ckpt")
    assert optimizer_layouts(plan)["model.layers.3.mlp.down_proj.weight"] == "dp,tp"
    assert ["moment1.lm_head.weight" in warning for warning in plan["warnings"]] == [True]
    assert_mindspore_slices_as(plan, str(theirs), planner.folder)
