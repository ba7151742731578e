"""An installed client plans the config.json beside this file, and agrees with the command line."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from google.protobuf import json_format

import shardplan
from shardplan.v1.plan_pb2 import Plan

assert Path(shardplan.__file__).is_relative_to(sys.prefix), shardplan.__file__

config = Path(__file__).with_name("config.json")
with shardplan.Client() as client:
    plan = client.plan(config, "h100:2x8", global_batch=64)
    assert client.verify(plan).valid

printed = subprocess.check_output(
    ["shardplan", "plan", str(config), "--cluster", "h100:2x8", "--global-batch", "64", "--json"]
)
assert json_format.Parse(printed, Plan()) == plan
print("Planned with", *(f"{name} {version(name)}" for name in ("shardplan", "grpcio", "protobuf")))
