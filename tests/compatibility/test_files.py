"""Files that a release stored still open, whole. No file under files/ is ever edited."""

import json
import subprocess
from pathlib import Path

import pytest
from google.protobuf import json_format
from help_pages import program

import shardplan
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.graph_pb2 import Graph
from shardplan.v1.plan_pb2 import Plan

FILES = Path(__file__).parent / "files"
FIRST = FILES / "0.1"
PLANS = sorted(FILES.glob("*/*.plan.json"))
GIB = 1 << 30


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SHARDPLAN_SERVER", raising=False)
        with shardplan.Client() as private:
            yield private


def run(client, *words):
    command = [program("shardplan"), *map(str, words), "--server", client.address]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("path", PLANS, ids=lambda path: str(path.relative_to(FILES)))
def test_a_saved_plan_keeps_its_fingerprint_and_is_used(client, path, tmp_path):
    stored = json_format.Parse(path.read_text(), Plan())  # refuses a key that has gone
    verdict = client.verify(path)
    assert (verdict.faults, verdict.warnings) == ([], [])
    assert verdict.fingerprint == stored.fingerprint
    assert verdict.simulation.collectives > 0
    assert client.allocate(path, work=10_000).size > 0

    assert shardplan.load_plan(path) == stored
    shardplan.save_plan(stored, tmp_path / "again.json")
    assert client.verify(tmp_path / "again.json") == verdict


def test_a_saved_plan_is_exported(client):
    exported = json.loads(client.export(FIRST / "searched.plan.json", "torch").text)
    assert exported["format_version"] == 1
    assert "up.weight" in json.dumps(exported["stages"])


def test_a_graph_file_opens_as_json_and_in_binary(client):
    plan = client.estimate(FIRST / "graph.json", "h100:1x2")
    assert "ignored" not in str(plan.warnings)
    assert plan == client.estimate(FIRST / "graph.binpb", "h100:1x2")
    assert plan.graph == Graph.FromString((FIRST / "graph.binpb").read_bytes())
    assert plan.parameter_count == 8 * 3 * 3 * 3 + 8 + 8 + 10 * 8


def link(bandwidth, efficiency, latency):
    return {"bandwidth": bandwidth, "efficiency": efficiency, "latency": latency}


def test_a_cluster_file_gives_every_figure(client):
    plan = client.estimate(FIRST / "graph.json", FIRST / "cluster.json")
    assert "ignored" not in str(plan.warnings)
    assert plan.cluster == Cluster(
        nodes=2,
        devices_per_node=2,
        device={
            "name": "card",
            "peak_flops": 200e12,
            "peak_float32_flops": 50e12,
            "matmul_efficiency": 0.75,
            "attention_efficiency": 0.5,
            "vendor_attention_efficiency": 0.625,
            "memory_bytes": 48 * GIB,
            "memory_bandwidth": 1e12,
            "memory_efficiency": 0.875,
            "launch_seconds": 4 * 1e-6,
            "issue_seconds": 8 * 1e-6,
            "cores": 100,
            "tile": 64,
        },
        inside_node=link(32e9, 0.75, 2 * 1e-6),
        between_nodes=link(100e9 / 8, 0.5, 20 * 1e-6),
        host={"memory_bytes": 512 * GIB, "link": link(16e9, 0.25, 6 * 1e-6)},
        parameter_servers={"count": 2, "memory_bytes": 1024 * GIB, "link": link(25e9, 0.125, 1e-3)},
    )


def test_a_problem_and_buffers_keep_their_optimum(client):
    solution = client.solve(FIRST / "problem.json")
    assert (solution.cost, solution.optimal) == (69, True)
    arena = client.allocate(FIRST / "buffers.csv", capacity="1MiB", alignment="1B")
    assert (len(arena.buffers), arena.variables_size, arena.warnings) == (8, 4096, [])


def test_a_saved_placement_is_priced_again(client, tmp_path):
    saved = shardplan.load_placement(FIRST / "placement.json")
    again = client.place(
        FIRST / "tables.csv", FIRST / "cluster.json", global_batch=256, given=saved.tables
    )
    assert (again.tables, again.fits, again.warnings) == (saved.tables, True, [])
    shardplan.save_placement(again, tmp_path / "again.json")
    assert shardplan.load_placement(tmp_path / "again.json") == again


NEWER = "later.json: format_version 2 needs a newer shardplan; this one reads version 1"


@pytest.fixture
def later(tmp_path):
    """A later version may have any keys."""
    path = tmp_path / "later.json"
    path.write_text('{"format_version": 2, "contents": {"stage": []}}')
    return path


@pytest.mark.parametrize(
    "words",
    [
        "verify {later}",
        "export {later} --to torch",
        "allocate {later}",
        "solve {later}",
        "plan {later} --cluster h100:1x2",
        "plan {graph} --cluster {later}",
    ],
)
def test_a_newer_version_is_refused_by_its_number(client, later, words):
    filled = [word.format(later=later, graph=FIRST / "graph.json") for word in words.split()]
    done = run(client, *filled)
    assert done.returncode == 2
    assert NEWER in done.stderr


def test_python_refuses_a_newer_version_and_another_kind_of_file(client, later):
    for load in (shardplan.load_plan, shardplan.load_placement):
        with pytest.raises(shardplan.BadInputError, match=NEWER):
            load(later)
        with pytest.raises(shardplan.BadInputError, match=r"graph\.json: this is not a saved"):
            load(FIRST / "graph.json")
    graph = Graph.FromString((FIRST / "graph.binpb").read_bytes())
    graph.format_version = 2
    later.write_bytes(graph.SerializeToString())
    with pytest.raises(shardplan.BadInputError, match=NEWER):
        client.estimate(later, "h100:1x2")
