"""The client of shardplan, the auto-parallel sharding planner.

The API's messages are in `shardplan.v1`, a module for each proto file.
"""

from shardplan.client import Client
from shardplan.connection import Tls
from shardplan.errors import (
    BadInputError,
    BusyError,
    DeadlineError,
    NoSolutionError,
    ShardplanError,
    UnreachableError,
)
from shardplan.explain_request import ExplainOptions
from shardplan.files import load_placement, load_plan, save_placement, save_plan
from shardplan.place_request import PlaceOptions
from shardplan.plan_request import JobOptions, PinOptions, PlanOptions, plan_request
from shardplan.size_request import SizeOptions
from shardplan.solution import Solution

__all__ = [
    "BadInputError",
    "BusyError",
    "Client",
    "DeadlineError",
    "ExplainOptions",
    "JobOptions",
    "NoSolutionError",
    "PinOptions",
    "PlaceOptions",
    "PlanOptions",
    "ShardplanError",
    "SizeOptions",
    "Solution",
    "Tls",
    "UnreachableError",
    "load_placement",
    "load_plan",
    "plan_request",
    "save_placement",
    "save_plan",
]
