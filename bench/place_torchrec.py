"""Our placement and that of TorchRec's planner, each priced by both cost models.

It runs in TorchRec's environment; place_bench.py gives it the cases.
"""

import csv
import json
import logging
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torchrec
from torchrec.distributed import planner as theirs
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner.enumerators import EmbeddingEnumerator, get_partition_by_type
from torchrec.distributed.planner.perf_models import NoopPerfModel
from torchrec.distributed.planner.storage_reservations import FixedPercentageStorageReservation
from torchrec.distributed.planner.types import PlannerError, Shard, ShardingOption
from torchrec.optim import RowWiseAdagrad
from torchrec.optim.apply_optimizer_in_backward import apply_optimizer_in_backward

import shardplan
from report import Report
from shardplan.torchrec import parameter_sharding
from shardplan.v1.place_pb2 import PlacedTable, PlaceResponse

PLANNER_SECONDS = 60
# The data sheet figures of our A100 presets, in bytes a millisecond.
MEMORY_BANDWIDTH = {"a100-40gb": 1.555e9, "a100-80gb": 2.039e9}
LINKS = {"intra_host_bw": 300e6, "inter_host_bw": 25e6, "hbm_to_ddr_mem_bw": 32e6}
SHARDINGS = {
    "data_parallel": "REPLICATED",
    "table_wise": "WHOLE",
    "row_wise": "ROW_WISE",
    "table_row_wise": "ROW_WISE",
    "column_wise": "COLUMN_WISE",
    "table_column_wise": "COLUMN_WISE",
}


def read_model(path: str) -> tuple[Any, dict[str, Any]]:
    """The tables, and their constraints: our model has no cache, so neither side may use one."""
    configs, constraints = [], {}
    with Path(path).open(newline="") as file:
        for row in csv.DictReader(file):
            name = row["name"]
            configs.append(
                torchrec.EmbeddingBagConfig(
                    int(row["rows"]), int(row["dim"]), name, feature_names=[name]
                )
            )
            constraints[name] = theirs.ParameterConstraints(
                pooling_factors=[float(row["pooling_factor"])],
                sharding_types=list(SHARDINGS),
                compute_kernels=["dense", "fused", "fused_uvm"],
            )
    model = torchrec.EmbeddingBagCollection(configs, device=torch.device("meta"))
    apply_optimizer_in_backward(RowWiseAdagrad, model.parameters(), {"lr": 0.1})
    return model, constraints


def in_our_terms(option: Any) -> PlacedTable:
    return PlacedTable(
        name=option.name,
        sharding="TABLE_SHARDING_" + SHARDINGS[option.sharding_type],
        tier="MEMORY_TIER_" + ("HOST" if option.compute_kernel == "fused_uvm" else "DEVICE"),
        owners=[shard.rank for shard in option.shards],
    )


def in_their_terms(table: PlacedTable, placement: PlaceResponse, other: Any) -> Any:
    """`other` is any of TorchRec's options for the same table."""
    entry = parameter_sharding(table, placement, False, "cuda")
    return ShardingOption(
        name=table.name,
        tensor=other.tensor,
        module=other.module,
        input_lengths=other.input_lengths,
        batch_size=other.batch_size,
        is_pooled=True,
        sharding_type=entry.sharding_type,
        compute_kernel=entry.compute_kernel,
        partition_by=get_partition_by_type(entry.sharding_type),
        shards=[
            Shard(
                size=[shard.row_end - shard.row_begin, shard.column_end - shard.column_begin],
                offset=[shard.row_begin, shard.column_begin],
                rank=shard.rank,
            )
            for shard in table.shards
        ],
    )


def compare(client: shardplan.Client, path: str, cluster: str, batch: int, gib: int) -> None:
    report = Report()
    report.heading(f"place: {Path(path).stem} on {cluster}, beside TorchRec's planner")
    ours = client.place(path, cluster, global_batch=batch, memory_limit=gib << 30)
    ranks = len(ours.ranks)
    topology = theirs.Topology(
        ranks,
        "cuda",
        hbm_cap=gib << 30,
        ddr_cap=(1 << 40) // ours.devices_per_node,
        local_world_size=ours.devices_per_node,
        hbm_mem_bw=MEMORY_BANDWIDTH[cluster.partition(":")[0]],
        **LINKS,
    )
    model, constraints = read_model(path)
    sharders = [EmbeddingBagCollectionSharder()]
    enumerator = EmbeddingEnumerator(topology, batch // ranks, constraints)
    planner = theirs.EmbeddingShardingPlanner(
        topology,
        batch // ranks,
        enumerator,
        FixedPercentageStorageReservation(0),
        stats=[],
        constraints=constraints,
        debug=False,
        timeout_seconds=PLANNER_SECONDS,
    )
    start = time.monotonic()
    try:
        planner.plan(model, sharders)
    except PlannerError as error:
        print(f"  TorchRec found no placement: {error}")
        return
    report.figure("TorchRec's planning", time.monotonic() - start, "s")

    given = [in_our_terms(option) for option in planner._best_plan]
    priced = client.place(path, cluster, global_batch=batch, memory_limit=gib << 30, given=given)
    by_name = {option.name: option for option in planner._best_plan}
    options = [in_their_terms(table, ours, by_name[table.name]) for table in ours.tables]
    enumerator.populate_estimates(options)
    rate = NoopPerfModel(topology).rate
    report.figure("our model: our placement", ours.step_seconds * 1e3, "ms")
    report.figure("our model: theirs", priced.step_seconds * 1e3, "ms")
    report.figure("their model: our placement", rate(options), "ms")
    report.figure("their model: theirs", rate(planner._best_plan), "ms")
    held = [0] * ranks
    for shard in (shard for option in options for shard in option.shards):
        held[shard.rank] += shard.storage.hbm
    report.figure("their model: our fullest device", max(held) / 2**30, "GiB")
    fullest = max(rank.device_bytes for rank in priced.ranks)
    report.figure("our model: their fullest device", fullest / 2**30, "GiB")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with shardplan.Client() as connection:
        for case in json.loads(sys.argv[1]):
            compare(connection, *case)
