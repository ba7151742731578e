"""A request to place embedding tables, from keywords that mirror the command line's flags."""

import os
from collections.abc import Iterable
from typing import Literal, TypedDict, Unpack

from shardplan.errors import BadInputError
from shardplan.files import AnyPath
from shardplan.keywords import Size, dtype_for, enum_value, size_in_bytes
from shardplan.plan_request import Precision, cluster_source, read_file
from shardplan.v1.cluster_pb2 import Cluster
from shardplan.v1.place_pb2 import (
    EmbeddingTable,
    PlacedTable,
    PlaceRequest,
    TableList,
    TableOptimizer,
)


class PlaceOptions(TypedDict, total=False):
    """None is the same as leaving a keyword out."""

    inter_node_gbps: float | None
    memory_limit: Size | None
    headroom: float | None
    optimizer: Literal["rowwise-adagrad", "sgd", "adagrad", "adam"] | None
    precision: Precision | None
    given: Iterable[PlacedTable] | None
    threads: int | None


def place_request(
    tables: AnyPath | Iterable[EmbeddingTable],
    cluster: AnyPath | Cluster,
    global_batch: int,
    **options: Unpack[PlaceOptions],
) -> PlaceRequest:
    precision = options.get("precision")
    request = PlaceRequest(
        cluster=cluster_source(cluster, options.get("inter_node_gbps")),
        global_batch=global_batch,
        memory_limit_bytes=size_in_bytes("memory_limit", options.get("memory_limit")),
        headroom=options.get("headroom"),
        optimizer=enum_value(TableOptimizer, "optimizer", options.get("optimizer")),
        precision=None if precision is None else dtype_for(precision),
        given=options.get("given"),
        threads=options.get("threads"),
    )
    # On the wire an empty list is no list, which asks for a search.
    if options.get("given") is not None and not request.given:
        raise BadInputError("given is empty; it must place every table")
    if isinstance(tables, str | os.PathLike):
        request.file.CopyFrom(read_file(tables))
    else:
        request.tables.CopyFrom(TableList(tables=tables))
    return request
