"""Partitions, through the Python client and the command line."""

import gzip
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import shardplan
from shardplan.v1.partition_pb2 import EdgeList

ROADS = Path(__file__).parents[3] / "examples" / "roads.txt"
TOWNS = [list(range(first, first + 9)) for first in (100, 200, 300, 400)]


def command(*arguments, text=""):
    program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
    return subprocess.run(
        [program, "partition", *map(str, arguments)], input=text, capture_output=True, text=True
    )


def ring(count):
    return EdgeList(sources=range(count), targets=[(one + 1) % count for one in range(count)])


def test_each_town_is_a_part_and_receives_what_is_sent(client):
    answer = client.partition(ROADS, 4)
    assert sorted(list(part.vertices) for part in answer.parts) == TOWNS
    assert answer.volume == 10 and answer.balanced
    parts = list(enumerate(answer.parts))
    sent = {(one, send.to): send.vertices for one, part in parts for send in part.sends}
    assert sent == {(got.peer, one): got.vertices for one, part in parts for got in part.receives}


def test_a_gzipped_file_gives_the_same_answer(client, tmp_path):
    (tmp_path / "roads.txt.gz").write_bytes(gzip.compress(ROADS.read_bytes()))
    assert client.partition(tmp_path / "roads.txt.gz", 3) == client.partition(ROADS, 3)


def test_neighbours_on_a_ring_share_a_node(client):
    answer = client.partition(ring(160), 16, cluster="h100:4x4", direction="undirected")
    assert (answer.volume, answer.exchange.volume_between_nodes) == (32, 8)
    assert [axis.size for axis in answer.exchange.device_matrix.axes] == [4, 4]
    assert answer.exchange.seconds > 0


def test_calls_side_by_side_get_the_answers_that_they_get_alone(client):
    edges = EdgeList(sources=[one % 500 for one in range(1500)])
    edges.targets.extend(one * one % 499 for one in range(1500))

    def ask(seed, threads):
        return client.partition(edges, 5, seed=seed, threads=threads, effort=0.05)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4), [2] * 4)) == [ask(seed, 1) for seed in range(4)]


def test_ragged_messages_are_refused(client):
    with pytest.raises(shardplan.BadInputError, match="2 sources but 1 targets"):
        client.partition(EdgeList(sources=[1, 2], targets=[3]), 2)


@pytest.mark.parametrize("keyword", ["format", "direction"])
def test_an_unknown_word_is_refused_with_the_choices(client, keyword):
    with pytest.raises(shardplan.BadInputError, match=f"{keyword} is 'x'; choose from"):
        client.partition(ROADS, 2, **{keyword: "x"})


def test_the_command_reports_and_saves():
    report = command(ROADS, "--parts", 4, "--contiguous", "--cluster", "h100:2x2").stdout
    assert "10 values sent" in report and "200 to 208" in report and "between nodes" in report
    saved = command("-", "--parts", 2, "--contiguous", "-o", "-", text="9 5\n5 9\n").stdout
    assert saved == "vertex,part\n5,0\n9,1\n"


def test_more_parts_than_vertices_give_clean_json_and_warnings():
    run = command("-", "--parts", 64, "--json", text="1 2\n2 3\n3 1\n3 4\n")
    assert len(json.loads(run.stdout)["parts"]) == 64
    assert "vertex 1 alone has 1" in run.stderr and "60 of the 64 parts" in run.stderr


@pytest.mark.parametrize(
    ("flags", "text", "status", "message"),
    [
        ("--parts 2", "1 2\n2 x\n", 2, "line 2: the target"),
        ("--parts 0", "1 2\n", 2, "--parts"),
        ("--parts 4097", "1 2\n", 2, "from 1 to 4096"),
        ("--parts 2 --imbalance -1", "1 2\n", 2, "--imbalance"),
        ("--parts 2 --effort nan", "1 2\n", 2, "--effort"),
        ("--parts 2 --format snap", "1 2\n", 2, "--format"),
        ("--parts 2 --reversed --undirected", "1 2\n", 2, "--undirected"),
        ("--parts 2 --value-bytes 8", "1 2\n", 2, "needs a cluster"),
        ("--parts 9 --cluster h100:1x8", "1 2\n", 2, "too few for 9 parts"),
        ("--parts 2 --imbalance 0.03", "1 2\n3 2\n", 3, "--imbalance 1 would do"),
    ],
)
def test_the_command_refuses_with_the_cause(flags, text, status, message):
    run = command("-", *flags.split(), text=text)
    assert run.returncode == status and message in run.stderr
