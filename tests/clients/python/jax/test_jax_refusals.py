"""Saved plans, plans that JAX cannot express, and wrong calls."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_models import convnet, transformer
from jax_parity import checked

import shardplan
from shardplan.jax import export, parallelize
from shardplan.jax.own_cluster import own_cluster


def test_a_plan_from_the_command_line_runs(tmp_path):
    model = convnet()
    export(*model, output=tmp_path / "graph.json")
    program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
    flags = ["--cluster", "h100:1x8", "--for", "jax", "--tp", "2", "-o", tmp_path / "plan.json"]
    subprocess.run([program, "plan", tmp_path / "graph.json", *flags], check=True, timeout=600)
    assert checked(*model, plan=tmp_path / "plan.json").mesh.shape["tp"] == 2
    with pytest.raises(shardplan.BadInputError, match="another graph"):
        parallelize(*convnet(channels=32), plan=tmp_path / "plan.json")
    with pytest.raises(shardplan.BadInputError, match="for 16 samples"):
        parallelize(*convnet(batch=32), plan=tmp_path / "plan.json")


@pytest.mark.parametrize(
    ("sizes", "pins", "part"),
    [
        ({}, {"dp": 4, "pp": 2}, "a pipeline"),
        ({}, {"dp": 4, "cp": 2}, r"2\.cp.* local factors"),
        ({"batch": 24}, {"dp": 8, "micro_batch": 2}, "a short micro-batch"),
        ({"vocabulary": 63}, {"dp": 4, "tp": 2}, "2 devices do not divide 63"),
        ({}, {"dp": 8, "runtime": "megatron"}, "megatron"),
        ({"scanned": True}, {"dp": 8, "zero": 0, "pins": {"layers.up.0": "dp,_"}}, "layers.up in"),
    ],
)
def test_a_plan_that_jax_cannot_express_is_refused_by_name(sizes, pins, part):
    model = transformer(**sizes)
    graph = export(*model)
    if "cp" in pins:  # only a causal kernel has its sequence dealt out in rounds
        for operator in (x for x in graph.operators if x.kind == "attention"):
            operator.attributes.add(name="causal", flag=True)
    with shardplan.Client() as client:
        plan = client.plan(graph, "cpu:1x8", **{"pp": 1} | pins)
    with pytest.raises(shardplan.NoSolutionError, match=f"jax cannot run .*{part}"):
        parallelize(*model, plan=plan)


def mean_square(w, x):
    return ((x @ w) ** 2).mean()


W, X = np.ones((8, 8), np.float32), np.ones((8, 8), np.float32)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((lambda w, x: x @ w, W, X), {}, "floating scalar"),
        ((lambda w, x: (mean_square(w, x), x), W, X), {}, "pass has_aux=True"),
        ((mean_square, W, X), {"has_aux": True}, "must return a pair"),
        ((lambda w, x: x.sum(), W, X), {}, "does not depend on params"),
        ((lambda w, x: w.sum() * x.mean(), W, X), {}, "applies params to no samples"),
        ((mean_square, {"w": W.astype(np.int32)}, X), {}, "parameter w is int32"),
        ((mean_square, W, "text"), {}, "x is a str"),
        ((jnp.sum, W), {}, "no argument after params has a batch"),
        ((mean_square, W, X), {"batch_dims": {"y": 0}}, "names y; the inputs are x"),
        ((mean_square, W, X), {"sequence_dims": {"x": 2}}, "dimension 2"),
        ((mean_square, W, X), {"precision": "bf16"}, "cast inside it"),
        ((mean_square, W, X), {"target": "torch"}, "target must be jax"),
        ((mean_square, W, X), {"plan": "plan.json", "tp": 2}, "tp= cannot be given"),
        ((mean_square, W, X), {"cluster": "h100:1x4"}, "4 devices, but there are 8"),
    ],
)
def test_a_wrong_call_is_explained(arguments, options, words):
    with pytest.raises(shardplan.BadInputError, match=words):
        parallelize(*arguments, **options)


@pytest.mark.parametrize("function", [parallelize, export])
def test_a_misspelt_keyword_gets_the_right_one(function):
    with pytest.raises(TypeError, match="no keyword 'hasaux'; did you mean 'has_aux'"):
        function(mean_square, W, X, hasaux=True)


def test_a_step_takes_only_the_planned_shapes():
    parallel = checked(mean_square, W, X, devices=jax.devices()[4:])
    assert list(parallel.mesh.devices.flat) == jax.devices()[4:]
    with pytest.raises(shardplan.BadInputError, match=r"x was planned as float32\[8, 8\]"):
        parallel.step(W, X[:4])


def test_devices_are_described_by_kind_and_process():
    def devices(kind, processes):
        return [SimpleNamespace(device_kind=kind, process_index=index) for index in processes]

    assert own_cluster(jax.devices()) == "cpu:1x8"
    assert own_cluster(devices("NVIDIA A100-SXM4-80GB", [0, 0, 1, 1])) == "a100-80gb:2x2"
    with pytest.raises(shardplan.BadInputError, match="no preset for the device TPU v4"):
        own_cluster(devices("TPU v4", [0]))
    with pytest.raises(shardplan.BadInputError, match="equal nodes"):
        own_cluster(devices("NVIDIA H100", [0, 0, 1]))
