import os
import subprocess
from pathlib import Path

import pytest
from google.protobuf import json_format

import shardplan
from shardplan.v1 import place_pb2
from shardplan.v1.place_pb2 import EmbeddingTable, PlacedTable, PlaceResponse

EXAMPLE = Path(__file__).parents[3] / "examples/tables.csv"
JOB = ("--cluster", "h100:2x4", "--global-batch", "8192")


def run(*flags, tables=None):
    command = [Path(os.environ["SHARDPLAN_BIN"], "shardplan"), "place", "-", *flags]
    return subprocess.run(
        command, input=tables or EXAMPLE.read_text(), capture_output=True, text=True, timeout=60
    )


def test_the_command_prints_the_response(client, tmp_path):
    tables = EXAMPLE.read_text() + '"""shards"": []",5,4,1\n'
    (tmp_path / "tables.csv").write_text(tables)
    printed = json_format.Parse(run(*JOB, "--json", tables=tables).stdout, PlaceResponse())
    assert printed == client.place(tmp_path / "tables.csv", "h100:2x4", global_batch=8192)
    assert "viewed_items" in run(*JOB).stdout


def test_exit_statuses():
    bad = run(*JOB, tables="name,rows,dim,pooling_factor\na,5,4,1\nb,many,4,1\n")
    assert (bad.returncode, "line 3" in bad.stderr) == (2, True)
    huge = run(*JOB, tables="name,rows,dim,pooling_factor\na,10000000000,128,1\n")
    assert (huge.returncode, "2155.7 GiB short" in huge.stderr) == (3, True)


def test_a_key_is_routed_to_the_shard_that_has_it(client):
    pinned = EmbeddingTable(name="t", rows=10, dim=4, sharding="TABLE_SHARDING_ROW_WISE", shards=4)
    [table] = client.place([pinned], "h100:2x4", global_batch=8).tables
    assert table.key_rule == place_pb2.KEY_RULE_BLOCK
    for key in range(10):
        [shard] = [shard for shard in table.shards if shard.row_begin <= key < shard.row_end]
        assert shard.rank == table.owners[key // table.block_rows]
        assert key - shard.row_begin == key % table.block_rows


def test_a_given_placement_is_priced(client):
    def place(**options):
        return client.place(EXAMPLE, "h100:2x4", global_batch=8192, **options)

    found = place()
    assert place(given=found.tables) == found
    piled = [
        PlacedTable(name=t.name, sharding="TABLE_SHARDING_WHOLE", tier=t.tier, owners=[0])
        for t in found.tables
    ]
    priced = place(given=piled)
    assert not priced.fits
    assert priced.step_seconds > found.step_seconds
    weights = priced.ranks[0].weight_bytes
    assert place(given=piled, optimizer="adam").ranks[0].optimizer_bytes == 2 * weights
    assert place(given=piled, precision="fp16").ranks[0].weight_bytes == weights // 2
    with pytest.raises(shardplan.BadInputError, match='"user" is not placed'):
        place(given=piled[1:])
    with pytest.raises(shardplan.BadInputError, match="given is empty"):
        place(given=[])
