"""The client against the real server, and against the CLI as an independent caller."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import shardplan
from shardplan.v1 import service_pb2
from shardplan.v1.groups_pb2 import BatchGroupsRequest, GroupsRequest
from shardplan.v1.operator_pb2 import OperatorRequest
from shardplan.v1.reshard_pb2 import ReshardRequest

BIN = Path(os.environ["SHARDPLAN_BIN"])
EXAMPLES = Path(__file__).parents[3] / "examples"
GPT2 = EXAMPLES / "gpt2.json"


@pytest.fixture(autouse=True)
def no_named_server(monkeypatch):
    monkeypatch.delenv("SHARDPLAN_SERVER", raising=False)


@pytest.fixture
def client():
    with shardplan.Client() as private:
        yield private


@pytest.fixture
def start_server():
    servers = []

    def start(address):
        servers.append(subprocess.Popen([BIN / "shardplan-server", "--listen", address]))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()
        server.wait()


def cli(*words):
    command = [BIN / "shardplan", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def neighbours(client):
    request = GroupsRequest(device_matrix={"mesh": "dp=2,tp=4"}, rank=5, query={"along": "dp"})
    return list(client.groups(request).ranks)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"seq_len": 512, "tp": None}, "--seq-len 512"),
        (
            {"dp": 4, "tp": 2, "zero": 0, "micro_batch": 2, "sequence_parallel": False},
            "--dp 4 --tp 2 --zero 0 --micro-batch 2 --no-sequence-parallel",
        ),
        (
            {"runtime": "Megatron", "attention": "plain", "recompute": "selective", "headroom": 0},
            "--runtime megatron --attention plain --recompute selective --headroom 0",
        ),
        (
            {"precision": "fp32", "optimizer": "sgd", "memory_limit": "7.5 GB", "shard_degree": 2},
            "--precision fp32 --optimizer sgd --memory-limit 7.5GiB --shard-degree 2",
        ),
        (
            {"pins": {"*.c_fc.weight": "tp,_"}, "inter_node_gbps": 25, "sample": 0},
            "--pin *.c_fc.weight=tp,_ --inter-node-gbps 25 --sample 0",
        ),
    ],
)
def test_keywords_mean_what_the_flags_do(client, options, flags):
    plan = client.plan(GPT2, "h100:2x4", global_batch=16, **options)
    expected = cli("plan", GPT2, "--cluster", "h100:2x4", "--global-batch", 16, *flags.split())
    assert plan.fingerprint == expected["fingerprint"]


def test_models_and_clusters_come_as_files_folders_or_messages(client, tmp_path):
    (tmp_path / "config.json").write_bytes(GPT2.read_bytes())
    plan = client.estimate(str(GPT2), str(EXAMPLES / "cluster.json"), global_batch=64)
    assert plan.parameter_count == 124_439_808
    assert client.estimate(tmp_path, plan.cluster, global_batch=64) == plan
    assert client.estimate(plan.graph, plan.cluster, global_batch=64).estimate == plan.estimate


def test_a_plan_over_four_mebibytes_arrives(client, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "n_layer": 1500}')
    assert client.estimate(tmp_path, "h100:1x8", global_batch=8, zero=3).ByteSize() > 4 << 20


def test_progress_comes_before_the_same_plan(client):
    reports = []
    plan = client.plan(GPT2, "h100:2x8", global_batch=64, on_progress=reports.append)
    assert reports[0].total > 0
    assert plan == client.plan(GPT2, "h100:2x8", global_batch=64)


def test_verify_takes_a_plan_or_a_file_and_returns_faults(client, tmp_path):
    cli("estimate", GPT2, "--cluster", "cpu:1x2", "--global-batch", 2, "-o", tmp_path / "plan")
    assert client.verify(tmp_path / "plan").valid
    plan = client.estimate(GPT2, "cpu:1x2", global_batch=2)
    plan.groups[0].ranks.pop()
    assert "group" in client.verify(plan).faults[0]


def test_queries(client):
    assert neighbours(client) == [1, 5]
    batch = BatchGroupsRequest(device_matrix={"mesh": "dp=2,tp=2"}, queries=[{"along": "tp"}] * 2)
    assert [list(group.ranks) for group in client.batch_groups(batch).groups] == [[0, 1], [2, 3]]
    matmul = OperatorRequest(
        kind="MatMul",
        devices=8,
        shapes=[{"values": [32, 64]}, {"values": [64, 16]}],
        strategy=[{"values": [2, 4]}, {"values": [4, 1]}],
    )
    assert list(client.operator(matmul).reduction.ranks) == [0, 1, 2, 3]
    gather = ReshardRequest(
        source={"device_matrix": {"mesh": "x=4"}, "shape": {"lengths": [8]}, "layout": "x"},
        target={"layout": "_"},
    )
    assert client.reshard(gather).peak_elements == 8


def test_every_call_has_a_method():
    calls = service_pb2.DESCRIPTOR.services_by_name["Planner"].methods_by_name
    methods = {name.replace("_", "") for name in dir(shardplan.Client)}
    assert {call.lower() for call in calls} <= methods


def test_errors_carry_the_explanation(client):
    with pytest.raises(shardplan.BadInputError, match="tp: 3 does not divide"):
        client.plan(GPT2, "h100:1x8", global_batch=8, tp=3)
    with pytest.raises(shardplan.NoSolutionError, match=r"over the limit of 1\.0 MiB"):
        client.plan(GPT2, "h100:1x8", global_batch=8, memory_limit=1 << 20, on_progress=id)
    with pytest.raises(shardplan.BadInputError, match="choose from none, selective, full"):
        client.plan(GPT2, "h100:1x8", recompute="some")
    with pytest.raises(shardplan.BadInputError, match="memory_limit is 'lots'"):
        client.plan(GPT2, "h100:1x8", memory_limit="lots")
    with pytest.raises(TypeError, match="no keyword 'microbatch'"):
        client.plan(GPT2, "h100:1x8", microbatch=1)


def test_it_waits_for_a_server_that_starts_late_or_restarts(start_server, tmp_path, monkeypatch):
    address = f"unix:{tmp_path}/socket"
    monkeypatch.setenv("SHARDPLAN_SERVER", address)
    started = []
    with shardplan.Client() as client:
        assert client.address == address
        for _ in range(2):
            late = threading.Timer(0.3, lambda: started.append(start_server(address)))
            late.start()
            assert neighbours(client) == [1, 5]
            late.join()
            started[-1].kill()
            started[-1].wait()


def test_an_absent_server_is_named(tmp_path):
    with (
        shardplan.Client(f"unix:{tmp_path}/nobody", wait=0.2) as client,
        pytest.raises(shardplan.UnreachableError, match=f"{tmp_path}/nobody"),
    ):
        neighbours(client)


def test_a_private_server_that_cannot_start_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDPLAN_BIN", str(tmp_path))
    with pytest.raises(shardplan.UnreachableError, match="cannot find shardplan-server"):
        shardplan.Client()
    program = tmp_path / "shardplan-server"
    program.write_text("#!/bin/sh\necho a library is missing\nexit 7\n")
    program.chmod(0o755)
    with (
        shardplan.Client() as client,
        pytest.raises(shardplan.UnreachableError, match="status 7: a library is missing"),
    ):
        neighbours(client)


def test_a_private_server_ends_with_its_program():
    script = f"""
import shardplan
client = shardplan.Client()
client.estimate({str(GPT2)!r}, "cpu:1x1", global_batch=1)
print(client.address.removeprefix("unix:"), client._connection.private.pid)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    socket, pid = done.stdout.decode().split()
    assert not Path(socket).parent.exists()
    assert not Path("/proc", pid).exists()
