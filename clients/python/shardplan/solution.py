"""The solver's answer, with its costs as numbers."""

from dataclasses import dataclass
from typing import Self

from shardplan.v1 import solve_pb2


@dataclass(frozen=True)
class Solution:
    """The fields of the message `shardplan.v1.Solution`, which explains them."""

    strategies: list[int]
    cost: int
    lower_bound: int
    gap: float
    optimal: bool
    peak_usage: int
    usage_limit: int | None
    forbidden_entries: int
    work: int
    out_of_time: bool

    @classmethod
    def from_message(cls, message: solve_pb2.Solution) -> Self:
        return cls(
            strategies=list(message.strategies),
            cost=int(message.cost),
            lower_bound=int(message.lower_bound),
            gap=message.gap,
            optimal=message.optimal,
            peak_usage=message.peak_usage,
            usage_limit=message.usage_limit if message.HasField("usage_limit") else None,
            forbidden_entries=message.forbidden_entries,
            work=message.work,
            out_of_time=message.out_of_time,
        )
