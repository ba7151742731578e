"""No command writes over a file that it reads as something else."""

import shutil
import subprocess
from pathlib import Path

import pytest
from help_pages import program

ROOT = Path(__file__).parents[3]
PLAN = ROOT / "tests/compatibility/files/0.1/searched.plan.json"


@pytest.mark.parametrize(
    ("words", "victim"),
    [
        ("plan mlp.graph.json --cluster h100:1x4 -o", "mlp.graph.json"),
        ("plan mlp.graph.json --cluster h100:1x4 --write-problem", "mlp.graph.json"),
        ("estimate mlp.graph.json --cluster cluster.json -o", "cluster.json"),
        ("estimate . --cluster h100:1x4 --global-batch 4 -o", "config.json"),
        ("reprice plan.json --cluster cluster.json -o", "cluster.json"),
        ("export plan.json --to torch -o", "plan.json"),
        ("solve attention.problem.json -o", "attention.problem.json"),
        ("allocate buffers.csv -o", "buffers.csv"),
        ("place tables.csv --cluster h100:1x4 --global-batch 64 -o", "tables.csv"),
        ("partition roads.txt --parts 2 -o", "roads.txt"),
        ("calibrate --cluster h100:1x4 roads.txt -o", "roads.txt"),
    ],
)
def test_an_output_that_is_an_input_is_refused(tmp_path, words, victim):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copy(PLAN, tmp_path / "plan.json")
    shutil.copy(tmp_path / "gpt2.json", tmp_path / "config.json")
    before = (tmp_path / victim).read_bytes()
    command = [program("shardplan"), *words.split(), f"./{victim}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert f"would overwrite ./{victim}" in done.stderr
    assert (tmp_path / victim).read_bytes() == before
