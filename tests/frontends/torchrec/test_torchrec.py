import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from step_on_gloo import Model

import shardplan
from shardplan.torchrec import sharding_plan, tables_of

HERE = Path(__file__).parent
SERVERS = """{"device": {"preset": "cpu"}, "nodes": 2, "devices_per_node": 2,
  "parameter_servers": {"count": 2, "memory": "1 GiB"}}"""

# Rows, dim, pins, and TorchRec's name for the result.
KINDS = {
    "copies": (9, 8, "replicated,,", "data_parallel"),
    "whole": (30, 8, "whole,,", "table_wise"),
    "on_host": (30, 8, "whole,host,", "table_wise"),
    "rows": (37, 8, "row-wise,,4", "row_wise"),
    "three_rows": (3, 8, "row-wise,,4", "row_wise"),
    "node_rows": (21, 12, "row-wise,,2", "table_row_wise"),
    "columns": (20, 24, "column-wise,,3", "column_wise"),
    "seq_whole": (30, 8, "whole,,", "table_wise"),
    "seq_rows": (37, 8, "row-wise,,", "row_wise"),
    "seq_columns": (20, 8, "column-wise,,2", "column_wise"),
}


def place(folder, kinds, cluster="cpu:2x2"):
    lines = ["name,rows,dim,pooling_factor,output,sharding,tier,shards"]
    for name, (rows, dim, pins, *_) in kinds.items():
        lines.append(f"{name},{rows},{dim},2,{'sequence' if name.startswith('seq') else ''},{pins}")
    (folder / "tables.csv").write_text("\n".join(lines))
    with shardplan.Client() as client:
        placement = client.place(folder / "tables.csv", cluster, global_batch=24)
    return Model({name: kind[:2] for name, kind in kinds.items()}), placement


def test_a_step_on_every_sharding_equals_the_unsharded_one(tmp_path):
    model, placement = place(tmp_path, KINDS)
    plan = sharding_plan(model, placement, "cuda").plan
    entries = {**plan["bags"], **plan["sequences"]}
    assert {name: entry.sharding_type for name, entry in entries.items()} == {
        name: kind[3] for name, kind in KINDS.items()
    }
    assert entries["on_host"].compute_kernel == "fused_uvm"

    (tmp_path / "placement").write_bytes(placement.SerializeToString())
    command = [sys.executable, HERE / "step_on_gloo.py", tmp_path / "placement"]
    environment = os.environ | {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([*command, f"file://{tmp_path}/store", str(rank)], env=environment)
        for rank in range(4)
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0] * 4
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize(
    ("name", "pins", "cluster", "cause"),
    [
        ("far", ",server,", None, "the tier SERVER"),
        ("few", "row-wise,,2", "cpu:2x4", "rows over 2 ranks"),
        ("seq", "row-wise,,2", "cpu:2x2", "a sequence table's rows"),
        ("seq_copies", "replicated,,", "cpu:2x2", "a replicated sequence table on CPU"),
        ("thin", "column-wise,,4", "cpu:2x2", "shards of 2 columns"),
    ],
)
def test_what_torchrec_cannot_express_is_refused_by_name(tmp_path, name, pins, cluster, cause):
    (tmp_path / "cluster.json").write_text(SERVERS)
    model, placement = place(tmp_path, {name: (40, 8, pins)}, cluster or tmp_path / "cluster.json")
    with pytest.raises(shardplan.NoSolutionError, match=f"'{name}'.*{cause}"):
        sharding_plan(model, placement, "cpu")


def test_tables_are_read_from_the_model():
    model = Model({"bag": (10, 4), "seq": (20, 8)})
    tables = tables_of(model, {"seq": 2.5})
    assert [(t.name, t.rows, t.dim, t.pooling_factor, t.sequence) for t in tables] == [
        ("bag", 10, 4, 1, False),
        ("seq", 20, 8, 2.5, True),
    ]
    with pytest.raises(shardplan.BadInputError, match="'sq'"):
        tables_of(model, {"sq": 2})


def test_the_example_learns():
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    example = HERE.parents[2] / "examples/train_torchrec.py"
    output = subprocess.check_output(
        [*launch, "--local-addr=127.0.0.1", example], text=True, timeout=300
    )
    first, second, third = map(float, re.findall(r"loss (\S+)", output))
    assert first > second > third
