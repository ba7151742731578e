"""Trains a small transformer on this file's own bytes, over eight host devices."""

from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import shardplan.jax

jax.config.update("jax_num_cpu_devices", 8)  # without effect on accelerators

LAYERS, WIDTH, HEADS, BATCH, LENGTH = 2, 64, 4, 16, 32


def first_weights(key: jax.Array) -> Any:
    keys = iter(jax.random.split(key, 8))

    def normal(*shape: int) -> jax.Array:
        return 0.05 * jax.random.normal(next(keys), shape)

    layers = {name: normal(LAYERS, WIDTH, WIDTH) for name in "qkvo"}
    layers |= {"up": normal(LAYERS, WIDTH, 4 * WIDTH), "down": normal(LAYERS, 4 * WIDTH, WIDTH)}
    return {"embedding": normal(256, WIDTH), "layers": layers, "head": normal(WIDTH, 256)}


def norm(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def layer(x: jax.Array, p: Any) -> tuple[jax.Array, None]:
    h = norm(x)
    q, k, v = ((h @ p[name]).reshape(*x.shape[:2], HEADS, -1) for name in "qkv")
    x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ p["o"]
    return x + jax.nn.gelu(norm(x) @ p["up"]) @ p["down"], None


def loss_fn(params: Any, tokens: jax.Array, labels: jax.Array) -> jax.Array:
    x, _ = jax.lax.scan(layer, params["embedding"][tokens], params["layers"])
    log_odds = jax.nn.log_softmax(norm(x) @ params["head"])
    return -jnp.take_along_axis(log_odds, labels[..., None], -1).mean()


key = jax.random.key(0)
example = jax.ShapeDtypeStruct((BATCH, LENGTH), jnp.int32)
parallel = shardplan.jax.parallelize(
    loss_fn, jax.eval_shape(first_weights, key), example, example, tp=2, optimizer="momentum"
)
print(parallel.mesh.shape)

# No device ever holds the whole model.
params = jax.jit(first_weights, out_shardings=parallel.param_shardings)(key)
momentum = jax.device_put(jax.tree.map(jnp.zeros_like, params), parallel.optimizer_shardings)
shardings = (parallel.param_shardings, parallel.optimizer_shardings, None)


@partial(jax.jit, out_shardings=shardings, donate_argnums=(0, 1))
def train(params: Any, momentum: Any, *batch: jax.Array) -> tuple[Any, Any, jax.Array]:
    loss, gradients = parallel.step(params, *batch)
    momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradients)
    return jax.tree.map(lambda p, m: p - 0.05 * m, params, momentum), momentum, loss


text = np.frombuffer(Path(__file__).read_bytes(), np.uint8).astype(np.int32)
rng = np.random.default_rng(0)
for step in range(40):
    rows = text[rng.integers(len(text) - LENGTH, size=(BATCH, 1)) + np.arange(LENGTH + 1)]
    batch = jax.device_put((rows[:, :-1], rows[:, 1:]), parallel.batch_shardings)
    params, momentum, loss = train(params, momentum, *batch)
    print(f"step {step} loss {loss:.3f}")
