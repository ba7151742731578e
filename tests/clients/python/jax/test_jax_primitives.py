"""Each way to write a layer is planned with the expected operator, and keeps its gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_parity import checked

import shardplan.jax


@jax.custom_vjp
def reversed_gradient(x):
    return x


reversed_gradient.defvjp(lambda x: (x, None), lambda _, g: (-3 * g,))


@jax.custom_jvp
def straight_through(x):
    return jnp.floor(x / 64)


straight_through.defjvp(lambda x, t: (straight_through(*x), t[0]))


def heads(x):
    return x.reshape(*x.shape[:2], 2, 4)


def one_head(x):
    return jax.nn.softmax(jnp.tanh(x @ x.T)) @ x


def padded_attention(x, ids):
    seen = (ids > 0)[:, None, None, :]
    return jax.nn.dot_product_attention(heads(x), heads(x), heads(x), mask=seen, is_causal=True)


def recurrent(x):
    def turn(state, token):
        state = jnp.tanh(state + token)
        return state, state

    return lax.scan(turn, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1), reverse=True)[1]


def row_of_table(index):
    return lax.dynamic_index_in_dim(jnp.arange(32.0).reshape(4, 8) / 32, index, keepdims=False)


def upsampled(x):
    return lax.conv_transpose(x, jnp.ones((3, 8, 4)), (2,), "SAME")


# x is [batch, 6, 8], and ids [batch, 6].
CASES = {
    "custom_vjp": (lambda x, ids: reversed_gradient(x) + straight_through(x), "pointwise"),
    "vmap": (lambda x, ids: jax.vmap(jax.vmap(one_head, 1))(heads(x)), "attention"),
    "padding": (padded_attention, "attention"),
    "stacked": (lambda x, ids: jnp.einsum("bshw,bthw->hbts", heads(x), heads(x)), "matmul"),
    "recurrent": (lambda x, ids: recurrent(x), "split"),
    "pieces": (lambda x, ids: jnp.concatenate(jnp.split(x, [3], -1)[::-1], -1), "concat"),
    "stack": (lambda x, ids: jnp.stack([x[:, 1:, ::2], -x[:, :-1, 1::2]], -1), "slice"),
    "pad": (lambda x, ids: jnp.pad(x, ((0, 0), (1, 2), (0, 0))), "pad"),
    "take": (lambda x, ids: x[:, :, np.array([3, 1])], "gather"),
    "row by row": (lambda x, ids: x * jax.vmap(jax.vmap(row_of_table))(ids), "embedding"),
    "order": (lambda x, ids: lax.top_k(jnp.cumsum(jnp.sort(x)[:, ::-1], 1), 2)[0], "jax.top_k"),
    "argmax": (lambda x, ids: x.min(-1) * x.argmax(-1), "jax.argmax"),
    "update": (lambda x, ids: x.at[:, 2].add(x[:, 0]), "jax.scatter-add"),
    "upsampled": (lambda x, ids: upsampled(x), "jax.conv_general_dilated"),
    "repeat": (lambda x, ids: jnp.repeat(x, 2, 1) * jnp.tile(x, (1, 2, 1)), "expand"),
    "rows": (lambda x, ids: jnp.exp(x.reshape(-1, 8)) @ jnp.ones((8, 3)), "linear"),
}


def model(layer):
    def loss(params, x, ids):
        return jnp.sin(layer(x @ params["w"], ids)).mean()

    rng = np.random.default_rng(0)
    x = rng.standard_normal((16, 6, 8), np.float32)
    params = {"w": rng.standard_normal((8, 8), np.float32) / 4}
    return loss, params, x, rng.integers(4, size=(16, 6), dtype=np.int32)


@pytest.mark.parametrize("name", CASES)
def test_a_layer_splits_into_micro_batches(name):
    layer, kind = CASES[name]
    plan = checked(*model(layer), dp=4, tp=2, micro_batch=2).plan
    assert kind in {operator.kind for operator in plan.graph.operators}
    assert plan.micro_batches == 2 and not plan.warnings


def test_an_unknown_primitive_is_replicated_with_a_warning():
    def layer(x, ids):
        return lax.cond(ids.sum() > 3, jnp.tanh, jnp.cos, x)

    with pytest.warns(UserWarning, match="jax.cond"):
        plan = checked(*model(layer), dp=8).plan
    instructions = [x for block in plan.stages[0].blocks for x in block.instructions]
    assert [x.outputs[0].layout for x in instructions if x.op == "cond"] == ["_,_,_"]


@jax.custom_vjp
def own_mean(x):
    return x.mean(0)


own_mean.defvjp(lambda x: (x.mean(0), x), lambda x, g: (jnp.broadcast_to(g / len(x), x.shape),))


def noise(*shape):
    return jax.random.normal(jax.random.key(0), shape)


COUPLED = {
    "exponent": lambda x, ids: jnp.tanh(x) ** (len(x) // 4),
    "batch norm": lambda x, ids: (x - x.mean(0)) / x.std(0),
    "contrast": lambda x, ids: x[:, 0] @ x[:, 1].T,
    "position in the batch": lambda x, ids: x * jnp.arange(len(x))[:, None, None],
    "length written out": lambda x, ids: x.reshape(16, 48),
    "own derivative": lambda x, ids: own_mean(x),
}


@pytest.mark.parametrize("name", COUPLED)
def test_what_needs_the_whole_batch_gets_it(name):
    with pytest.raises(shardplan.ShardplanError, match="micro"):
        shardplan.jax.parallelize(*model(COUPLED[name]), dp=8, micro_batch=1)
    assert checked(*model(COUPLED[name]), dp=8).plan.micro_batches == 1


# Each scales x by what it makes of a weight, and of as many rows as x has.
SCALES = {
    "mean of noise": lambda w, x: jnp.tanh(noise(len(x), 8) @ w).mean(),
    "sum of copies": lambda w, x: jnp.broadcast_to(w, (len(x), 8, 8)).sum() / 16,
    "negatives": lambda w, x: jnp.tanh(x @ (noise(len(x), 8) @ w).T).mean(-1, keepdims=True),
    "bank": lambda w, x: (noise(len(x), 8) @ w)[(x[..., 0] > 0) * 11],
    "noise of each sample": lambda w, x: noise(len(x), 6, 8) @ w,
    "tiled": lambda w, x: jnp.tile(w[None, :1], (len(x), 1, 1)),
    "length in a branch": lambda w, x: lax.cond(w[0, 0] > 0, *[lambda: w[0] * len(x) / 16] * 2),
}


@pytest.mark.filterwarnings("ignore:.*jax.cond")
@pytest.mark.parametrize("name", SCALES)
def test_what_only_has_the_length_of_the_batch_is_cut_only_with_its_samples(name):
    def loss(params, x):
        return jnp.sin(x * SCALES[name](params["w"], x)).mean()

    arguments = (loss, *model(None)[1:3])
    if name in ("noise of each sample", "tiled", "length in a branch"):
        assert checked(*arguments, dp=8, micro_batch=1).plan.micro_batches == 2
    else:
        with pytest.raises(shardplan.BadInputError, match="whole_batch"):
            shardplan.jax.parallelize(*arguments, dp=8, micro_batch=1)


def test_noise_on_rows_in_the_order_of_the_sequence_is_not_cut_by_samples():
    def layer(x, ids):
        rows = x.swapaxes(0, 1).reshape(-1, 8) @ jnp.ones((8, 16))  # as wide as the batch is long
        return rows * noise(*rows.shape)

    with pytest.raises(shardplan.BadInputError, match="whole_batch"):
        shardplan.jax.parallelize(*model(layer), dp=1, micro_batch=4)


@pytest.mark.parametrize("seed", range(3))
def test_a_stack_whose_layers_do_not_fold_is_one_parameter(seed):
    def loss(stack, x):
        return (lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, stack)[0] ** 2).mean()

    _, params, x, _ = model(None)
    plan = checked(loss, np.stack([params["w"], params["w"].T] * 2), x, sample=seed).plan
    assert [x.tensor for x in plan.stages[0].parameters] == ["params"]


@pytest.mark.parametrize("own_keys", [False, True])
def test_each_sample_keeps_its_random_numbers(own_keys):
    def loss(params, x, key):
        keys = key if own_keys else jax.random.split(key, len(x))
        noise = jax.vmap(lambda key: jax.random.normal(key, x.shape[1:]))(keys)
        return jnp.sin(x @ params["w"] + noise).mean()

    key = jax.random.split(jax.random.key(0), 16) if own_keys else jax.random.PRNGKey(0)
    plan = checked(loss, *model(None)[1:3], key, dp=8, micro_batch=1).plan
    assert plan.micro_batches == 2 and not plan.warnings


def test_sums_and_means_of_a_batch_add_up_over_micro_batches():
    def loss(params, x, ids):
        y = jnp.tanh(x @ params["w"])
        return y.sum() / 100 + (y**2).mean() - (y[..., 0] * ids).sum() / (ids > 0).sum()

    assert checked(loss, *model(None)[1:], dp=4, tp=2, micro_batch=1).plan.micro_batches == 4


def test_pythons_sum_of_losses_adds_up_over_micro_batches():
    def loss(params, x):
        return sum(jnp.mean((x @ params["w"]) ** power) for power in (2, 4))

    assert checked(loss, *model(None)[1:3], dp=8, micro_batch=1).plan.micro_batches == 2
