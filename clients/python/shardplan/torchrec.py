"""A TorchRec model's tables as a request, and their placement as a TorchRec ShardingPlan."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from torch import nn
from torchrec import DataType, EmbeddingBagCollection, EmbeddingCollection
from torchrec.distributed.sharding_plan import placement as device_placement
from torchrec.distributed.types import (
    EmbeddingModuleShardingPlan,
    EnumerableShardingSpec,
    ParameterSharding,
    ShardingPlan,
    ShardMetadata,
)

from shardplan.errors import BadInputError, NoSolutionError
from shardplan.v1 import place_pb2
from shardplan.v1.place_pb2 import EmbeddingTable, PlacedTable, PlaceResponse

__all__ = ["sharding_plan", "tables_of"]

DeviceType = Literal["cuda", "cpu"]

PRECISIONS = {DataType.FP32: "fp32", DataType.FP16: "fp16", DataType.BF16: "bf16"}


def tables_of(
    model: nn.Module, pooling_factors: Mapping[str, float] | None = None
) -> list[EmbeddingTable]:
    """The tables of each EmbeddingBagCollection and EmbeddingCollection in `model`, or of itself.

    `pooling_factors` has the mean ids a sample, by feature; any other feature has 1.
    """
    factors = pooling_factors or {}
    tables = []
    features: set[str] = set()
    for _, config, is_sequence in _configs(model):
        if config.data_type not in PRECISIONS:
            raise BadInputError(
                f"table {config.name!r} is {config.data_type}, which is not trained"
            )
        names = config.feature_names or [config.name]
        features.update(names)
        tables.append(
            EmbeddingTable(
                name=config.name,
                rows=config.num_embeddings,
                dim=config.embedding_dim,
                pooling_factor=sum(factors.get(name, 1) for name in names),
                features=len(names),
                sequence=is_sequence,
                precision=PRECISIONS[config.data_type],
            )
        )
    if unknown := sorted(factors.keys() - features):
        raise BadInputError(f"pooling_factors has {unknown[0]!r}, which is no feature of the model")
    return tables


def sharding_plan(
    model: nn.Module, placement: PlaceResponse, device_type: DeviceType = "cuda"
) -> ShardingPlan:
    """The plan for DistributedModelParallel(model, plan=...).

    Raises NoSolutionError, naming the table, for what TorchRec cannot express.
    """
    placed = {table.name: table for table in placement.tables}
    modules: dict[str, Any] = {}
    for path, config, is_sequence in _configs(model):
        table = placed.get(config.name)
        if table is None:
            raise BadInputError(f"the placement has no table {config.name!r}")
        shape = (table.shards[-1].row_end, table.shards[-1].column_end)
        if shape != (config.num_embeddings, config.embedding_dim):
            raise BadInputError(f"table {config.name!r} was placed with another shape, {shape}")
        plan = modules.setdefault(path, EmbeddingModuleShardingPlan())
        plan[config.name] = parameter_sharding(table, placement, is_sequence, device_type)
    return ShardingPlan(modules)


def parameter_sharding(
    table: PlacedTable, placement: PlaceResponse, is_sequence: bool, device_type: DeviceType
) -> ParameterSharding:
    """One table's entry of the plan."""
    ranks = list(table.owners)
    if table.sharding == place_pb2.TABLE_SHARDING_REPLICATED:
        if is_sequence and device_type == "cpu":  # FBGEMM's dense CPU kernel always pools
            raise _refusal(table, "a replicated sequence table on CPU; pin another sharding")
        return ParameterSharding("data_parallel", "dense", ranks=ranks)
    kernel = _kernel(table, device_type)
    shards = [
        ShardMetadata(
            shard_offsets=[shard.row_begin, shard.column_begin],
            shard_sizes=[shard.row_end - shard.row_begin, shard.column_end - shard.column_begin],
            placement=device_placement(device_type, shard.rank, placement.devices_per_node),
        )
        for shard in table.shards
    ]
    if (width := shards[0].shard_sizes[1]) % 4:
        raise _refusal(table, f"shards of {width} columns, which is no multiple of 4")
    kind = _sharding_type(table, placement, is_sequence)
    return ParameterSharding(
        kind, kernel, ranks=ranks, sharding_spec=EnumerableShardingSpec(shards)
    )


def _configs(model: nn.Module) -> Iterator[tuple[str, Any, bool]]:
    """Each table's module path and config, and whether it returns sequences."""
    for path, module in model.named_modules():
        if isinstance(module, EmbeddingBagCollection):
            yield from ((path, config, False) for config in module.embedding_bag_configs())
        elif isinstance(module, EmbeddingCollection):
            yield from ((path, config, True) for config in module.embedding_configs())


def _refusal(table: PlacedTable, what: str) -> NoSolutionError:
    return NoSolutionError(f"table {table.name!r}: TorchRec cannot express {what}")


def _kernel(table: PlacedTable, device_type: DeviceType) -> str:
    if table.tier == place_pb2.MEMORY_TIER_SERVER:
        raise _refusal(table, "the tier SERVER; place on a cluster without parameter servers")
    # A CPU's own memory is the host's.
    is_far = table.tier == place_pb2.MEMORY_TIER_HOST and device_type == "cuda"
    return "fused_uvm" if is_far else "fused"


def _sharding_type(table: PlacedTable, placement: PlaceResponse, is_sequence: bool) -> str:
    if table.sharding == place_pb2.TABLE_SHARDING_WHOLE:
        return "table_wise"
    if table.sharding == place_pb2.TABLE_SHARDING_COLUMN_WISE:
        return "column_wise"
    if len(table.owners) == len(placement.ranks):
        return "row_wise"
    if len(table.owners) != placement.devices_per_node:
        raise _refusal(table, f"rows over {len(table.owners)} ranks, neither all nor one node")
    if is_sequence:
        raise _refusal(table, "a sequence table's rows over one node")
    return "table_row_wise"
