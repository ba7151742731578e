"""Whole models on eight host devices, against the unsharded loss and gradients."""

import re
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec
from jax_models import convnet, transformer
from jax_parity import assert_close, checked, unsharded

import shardplan.jax

MODELS = {
    "transformer": transformer,
    "scanned": partial(transformer, scanned=True),
    "convnet": convnet,
}
CASES = [
    ("transformer", {}),
    ("transformer", {"dp": 2, "tp": 4, "sequence_parallel": True, "recompute": "selective"}),
    ("transformer", {"dp": 4, "cp": 2, "zero": 1, "micro_batch": 1}),
    ("transformer", {"sample": 1}),
    ("transformer", {"sample": 2}),
    ("scanned", {"dp": 4, "tp": 2, "zero": 3, "micro_batch": 2, "recompute": "full"}),
    ("scanned", {"sample": 3}),
    ("convnet", {"dp": 2, "tp": 4, "zero": 3}),
    ("convnet", {"dp": 4, "cp": 2, "micro_batch": 2}),
    ("convnet", {"sample": 1}),
    ("convnet", {"sample": 2}),
]


@cache
def model_and_answer(name):
    model = MODELS[name]()
    return model, unsharded(*model)


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_loss_and_gradients_are_the_unsharded_ones(name, options):
    model, wanted = model_and_answer(name)
    plan = checked(*model, wanted=wanted, **options).plan
    assert not plan.warnings
    for degree in options.keys() & {"dp", "tp", "cp", "micro_batch"}:
        assert getattr(plan.degrees, degree) == options[degree]


def test_the_shardings_are_the_plans():
    model, wanted = model_and_answer("scanned")
    pins = {"layers.up.*": "dp,tp", "layers.down.*": "tp,_"}
    parallel = shardplan.jax.parallelize(*model, dp=4, tp=2, zero=1, pins=pins)
    assert dict(parallel.mesh.shape) == {"pp": 1, "dp": 4, "tp": 2}
    assert parallel.param_shardings["layers"]["up"].spec == PartitionSpec(None, "dp", "tp")
    assert parallel.param_shardings["layers"]["q"].spec == PartitionSpec(None, None, "tp", None)
    assert parallel.batch_shardings[0]["tokens"].spec == PartitionSpec("dp", None)
    params = jax.device_put(model[1], parallel.param_shardings)
    batch = jax.device_put(model[2:], parallel.batch_shardings)
    loss, gradients = parallel.step(params, *batch)
    assert_close((loss, gradients), wanted)
    assert_close(parallel.loss(params, *batch), wanted[0])
    assert jax.tree.map(lambda x: x.sharding, gradients) == parallel.optimizer_shardings
    assert gradients["head"].addressable_shards[0].data.size == gradients["head"].size // 8


def test_xla_computes_the_plans_shards():
    options = {"dp": 4, "tp": 2, "micro_batch": 4, "zero": 0, "recompute": "none"}
    loss, *arguments = transformer(length=12, width=80)
    parallel = shardplan.jax.parallelize(loss, *arguments, **options)
    hlo = parallel.step.lower(*arguments).compile().as_text()
    shapes = re.findall(r"= f32\[([\d,]+)\]\S* dot\(", hlo)
    # 4 samples x 12 tokens, with half of the 320 features
    assert "48,160" in shapes and not any("320" in shape.split(",") for shape in shapes)


def test_a_grouped_convolution_gathers_no_batch():
    loss, *arguments = convnet()
    parallel = shardplan.jax.parallelize(loss, *arguments, dp=8, zero=0)
    hlo = parallel.step.lower(*arguments).compile().as_text()
    assert "all-reduce(" in hlo and "all-gather(" not in hlo


def equations_in(jaxpr):
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jax.extend.core.jaxprs_in_params(eqn.params):
            yield from equations_in(inner)


def test_the_plan_decides_what_is_recomputed():
    loss, *arguments = transformer(scanned=True)  # which asks for remat itself

    def products(recompute):
        options = {"dp": 8, "micro_batch": 2, "zero": 0, "recompute": recompute}
        step = shardplan.jax.parallelize(loss, *arguments, **options).step
        traced = equations_in(jax.make_jaxpr(step)(*arguments).jaxpr)
        return sum(eqn.primitive.name == "dot_general" for eqn in traced)

    assert products("none") == 3 * (2 * 8 + 1)
    assert products("selective") == products("none") + 2  # each layer's scores
    assert products("full") >= products("none") + 2 * 7


def test_gathered_weights_are_not_kept_for_backward():
    loss, *arguments = transformer()
    options = {"dp": 8, "zero": 3, "micro_batch": 2, "recompute": "none"}
    parallel = shardplan.jax.parallelize(loss, *arguments, cluster="h100:1x8", **options)
    uses = [use for block in parallel.plan.stages[0].blocks for use in block.uses]
    assert any(use.regather and use.tensor == "layers.0.up" for use in uses)
    traced = equations_in(jax.make_jaxpr(parallel.step)(*arguments).jaxpr)
    backward = [
        x for eqn in traced if eqn.primitive.name == "remat2" for x in eqn.params["jaxpr"].eqns
    ]
    gathers = [x for x in backward if x.primitive.name == "sharding_constraint"]
    whole = [x.outvars[0].aval.shape for x in gathers if x.params["sharding"].is_fully_replicated]
    assert whole.count((32, 128)) == 2


@pytest.mark.parametrize("scanned", [False, True])
def test_a_large_model_is_planned_from_shapes_and_folds(scanned):
    loss, *arguments = transformer(layers=6, scanned=scanned, length=64)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), arguments)
    plan = shardplan.jax.parallelize(loss, *shapes, cluster="h100:1x8", dp=4, tp=2).plan
    blocks = plan.stages[0].blocks
    assert sum(block.repeats == 6 for block in blocks) == 6
    layouts = [x.outputs[0].layout for b in blocks for x in b.instructions if "attention" in x.op]
    assert layouts == ["dp,_,tp,_"] * 6


def test_stacks_that_are_cast_before_the_scan_are_still_layers():
    loss, params, *batch = transformer(scanned=True)

    def halved(params, *batch):
        return loss(jax.tree.map(lambda x: x.astype(jnp.bfloat16), params), *batch)

    graph = shardplan.jax.export(halved, params, *batch)
    assert {"layers.up.0", "layers.up.1"} <= {
        x.name for x in graph.tensors if x.kind == "parameter"
    }


def test_aux_and_an_optimizer_under_the_users_jit():
    plain, params, *batch = convnet()

    def loss(params, images, labels):
        return plain(params, images, labels), {"brightness": images.mean((1, 2, 3))}

    def train(value_and_grad, params, state):
        (value, aux), gradients = value_and_grad(params, *batch)
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, state["momentum"], gradients)
        params = jax.tree.map(lambda p, m: p - 0.1 * m, params, momentum)
        return params, {"momentum": momentum, "count": state["count"] + 1}, (value, aux)

    parallel = shardplan.jax.parallelize(loss, params, *batch, has_aux=True, dp=8, zero=1)
    state = {"momentum": jax.tree.map(jnp.ones_like, params), "count": np.int32(0)}
    shardings = parallel.state_shardings(state)
    assert shardings["momentum"] == parallel.optimizer_shardings
    assert shardings["count"].is_fully_replicated
    out = (parallel.param_shardings, shardings, None)
    got = jax.jit(partial(train, parallel.step), out_shardings=out)(params, state)
    assert_close(
        got, jax.jit(partial(train, jax.value_and_grad(loss, has_aux=True)))(params, state)
    )


def test_the_example_trains_without_torch():
    script = Path(__file__).parents[4] / "examples" / "train_jax.py"
    code = f"import runpy, sys; runpy.run_path({str(script)!r}); assert 'torch' not in sys.modules"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\d+\.\d+)", run.stdout)]
    assert losses[0] > 5 and losses[-1] < 3.5  # guessing among 256 bytes gives 5.5
