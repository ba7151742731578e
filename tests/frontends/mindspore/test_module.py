"""The exported module, applied to MindSpore's own primitives and cells."""

import os
import re
import runpy
import subprocess
from pathlib import Path

import mindspore
import pytest
from mindspore import ops
from mindspore.parallel import auto_parallel
from mindspore.parallel._tensor import _get_tensor_strategy

ROOT = Path(__file__).parents[3]
PRIMITIVES = vars(ops.auto_generate) | vars(ops.operations)


@pytest.fixture(autouse=True)
def first_of_eight_ranks(monkeypatch):
    """AutoParallel asks for its rank, which needs a running job."""
    monkeypatch.setattr(auto_parallel, "get_rank", lambda: 0)
    monkeypatch.setattr(auto_parallel, "get_group_size", lambda: 8)


def counts_of(layout):
    return tuple(_get_tensor_strategy(layout["device_matrix"], layout["tensor_map"]))


@pytest.mark.parametrize("flags", ["--dp 4 --tp 2", "--dp 2 --tp 4", "--sample 1", "--sample 2"])
def test_mindspore_takes_each_operators_layouts_and_counts_them_as_its_strategy(planner, flags):
    planner.plan(f"--for mindspore {flags}")
    module = runpy.run_path(planner.export("sharding.py"))
    assert len(module["OPERATORS"]) > 40
    for name, operator in module["OPERATORS"].items():
        layouts = [module["layout"](dims).to_dict() for dims in operator["inputs"]]
        assert tuple(map(counts_of, layouts)) == operator["strategy"]
        if operator["primitive"] is None:
            continue
        assert issubclass(PRIMITIVES[operator["primitive"]], ops.Primitive)
        attributes = module["shard"](ops.Primitive(operator["primitive"]), name).attrs
        if operator["counts_suffice"]:
            assert attributes["in_strategy"] == operator["strategy"]
        else:
            assert tuple(map(counts_of, attributes["in_layout"])) == operator["strategy"]


def test_a_pipeline_is_configured(planner):
    planner.plan("--for mindspore --dp 4 --pp 2 --virtual-stages 2 --zero 2 --shard-degree 2")
    module = runpy.run_path(planner.export("sharding.py"))
    network = mindspore.nn.Dense(2, 2)
    parallel = module["configure"](auto_parallel.AutoParallel(network, "semi_auto"))
    assert (parallel.get_pipeline_stages(), parallel._pipeline_interleave) == (2, True)
    assert (parallel._optimizer_level, parallel._optimizer_weight_shard_size) == ("level2", 2)
    assert {block["stage"] for block in module["BLOCKS"]} == {0, 1}
    with pytest.raises(KeyError, match=r"lm_head\.weight"):
        module["mark_parameters"](network)


def test_the_example_in_the_docs(tmp_path, monkeypatch):
    page = (ROOT / "docs/mindspore.md").read_text()
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", os.environ["SHARDPLAN_BIN"], prepend=os.pathsep)
    for commands in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        subprocess.run(["sh", "-ec", commands], check=True, timeout=120)
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(code, names)

    network, parallel = names["network"], names["parallel"]
    assert network.up.matmul.attrs["in_strategy"] == ((4, 1), (2, 1))
    assert network.down.matmul.attrs["in_strategy"] == ((4, 2), (1, 2))
    assert network.up.weight.parallel_optimizer
    assert parallel._optimizer_level == "level1"
    assert [counts_of(one.to_dict()) for one in parallel._dataset_strategy_config] == [(4, 1, 1)]
    theirs = mindspore.parallel.build_searched_strategy("strategy.ckpt")
    assert list(theirs["down.weight"].tensor_map[0].dim) == [-1, 0]
