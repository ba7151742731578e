"""Client.allocate and shardplan allocate."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

import shardplan
from shardplan.v1.allocate_pb2 import Buffer

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(*arguments):
    program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def test_typed_buffers_reuse_memory_or_say_what_is_short(client):
    buffers = [Buffer(id=str(time), lower=time, upper=time + 2, size=8) for time in range(5)]
    answer = client.allocate(buffers)
    assert (answer.size, answer.lower_bound, answer.optimal) == (16, 16, True)
    with pytest.raises(shardplan.NoSolutionError, match="which is 1 more"):
        client.allocate(buffers, capacity=15)


def test_the_client_and_the_command_write_one_csv(client, tmp_path):
    answer = client.allocate(EXAMPLES / "buffers.csv", tmp_path / "ours.csv", alignment=512)
    with (tmp_path / "ours.csv").open() as file:
        offsets = {row["id"]: int(row["offset"]) for row in csv.DictReader(file)}
    assert offsets == {buffer.id: buffer.offset for buffer in answer.buffers}
    assert offsets["activated"] == offsets["hidden"]
    assert offsets["bias_gradient"] == offsets["weight_gradient"] + 1536
    written = run("allocate", EXAMPLES / "buffers.csv", "--alignment", "512", "-o", "-")
    assert written.stdout == (tmp_path / "ours.csv").read_text()
    assert run("allocate", EXAMPLES / "buffers.csv", "--capacity", "4KiB").returncode == 3


def test_a_saved_plan_is_shown_beside_its_estimate(client, tmp_path):
    plan = tmp_path / "plan.json"
    run("estimate", EXAMPLES / "mlp.graph.json", "--cluster", "h100:1x4", "--tp", "2", "-o", plan)
    answer = client.allocate(plan, rank=2, work=10**6)
    report = run("allocate", plan, "--rank", "2", "--work", "1000000").stdout
    assert answer.step.rank == 2
    assert f"{answer.size} bytes" in report
    assert "Plan's estimate" in report
