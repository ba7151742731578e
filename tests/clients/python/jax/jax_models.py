"""Small models in plain JAX. Each gives (loss_fn, params, *batch)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def normal(rng, *shape):
    return (rng.standard_normal(shape) / np.sqrt(shape[0])).astype(np.float32)


def rms_norm(x, weight):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6) * weight


def layer_norm(x, weight):
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight


def transformer(*, layers=2, scanned=False, batch=16, length=8, width=32, vocabulary=64):
    """Unrolled: grouped heads, RMS norm, a masked mean. Scanned: einsums, layer norm, dropout."""
    rng = np.random.default_rng(0)
    heads, size = 4, width // 4
    shared = heads if scanned else 2

    def layer():
        return {
            "q": normal(rng, width, heads, size),
            "k": normal(rng, width, shared * size),
            "v": normal(rng, width, shared * size),
            "o": normal(rng, heads, size, width),
            "up": normal(rng, width, 4 * width),
            "down": normal(rng, 4 * width, width),
            "norms": [1 + normal(rng, width), 1 + normal(rng, width)],
        }

    def block(x, p, key=None):
        norm = layer_norm if scanned else rms_norm
        h = norm(x, p["norms"][0])
        q = jnp.einsum("bsd,dhw->bshw", h, p["q"])
        k, v = ((h @ p[name]).reshape(*h.shape[:2], shared, size) for name in "kv")
        if scanned:
            scores = jnp.einsum("bqhw,bkhw->bhqk", q, k) / size**0.5
            seen = jnp.arange(length)[:, None] >= jnp.arange(length)
            mixed = jnp.einsum("bhqk,bkhw->bqhw", jax.nn.softmax(jnp.where(seen, scores, -1e9)), v)
        else:
            mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x = x + jnp.einsum("bshw,hwd->bsd", mixed, p["o"])
        h = jax.nn.gelu(norm(x, p["norms"][1]) @ p["up"]) @ p["down"]
        if key is not None:
            h = jnp.where(jax.random.bernoulli(key, 0.9, h.shape), h / 0.9, 0)
        return x + h

    def loss(params, batch, key):
        x = jnp.take(params["embedding"], batch["tokens"], axis=0)
        if scanned:
            body = jax.checkpoint(lambda x, turn: (block(x, *turn), None))
            x, _ = lax.scan(body, x, (params["layers"], jax.random.split(key, layers)))
        else:
            for p in params["layers"]:
                x = jax.jit(block)(x, p)
        logits = x @ params["head"]
        if scanned:
            wanted = jax.nn.one_hot(batch["labels"], vocabulary)
            return (jax.nn.logsumexp(logits, -1) - (wanted * logits).sum(-1)).mean()
        picked = jnp.take_along_axis(jax.nn.log_softmax(logits), batch["labels"][..., None], -1)
        return -(picked[..., 0] * batch["mask"]).sum() / batch["mask"].sum()

    stack = [layer() for _ in range(layers)]
    params = {
        "embedding": normal(rng, vocabulary, width) * 8,
        "layers": jax.tree.map(lambda *x: np.stack(x), *stack) if scanned else stack,
        "head": normal(rng, width, vocabulary),
    }
    tokens, labels = rng.integers(vocabulary, size=(2, batch, length), dtype=np.int32)
    mask = (rng.random((batch, length)) < 0.7).astype(np.float32)
    return loss, params, {"tokens": tokens, "labels": labels, "mask": mask}, jax.random.key(1)


def convnet(*, batch=16, side=16, channels=16):
    """Channels last, with a strided and a grouped convolution and both pools."""
    rng = np.random.default_rng(0)

    def conv(x, weight, stride=1, groups=1):
        order = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, weight, (stride, stride), "SAME", dimension_numbers=order, feature_group_count=groups
        )

    def loss(params, images, labels):
        window = (1, 2, 2, 1)
        x = jax.nn.relu(conv(images, params["stem"]) + params["bias"])
        x = lax.reduce_window(x, -jnp.inf, lax.max, window, window, "VALID")
        x = x + jax.nn.silu(conv(x, params["grouped"], groups=4))
        x = jax.nn.relu(conv(x, params["strided"], stride=2))
        x = lax.reduce_window(x, 0.0, lax.add, window, window, "VALID") / 4
        logits = x.mean((1, 2)) @ params["head"]
        return -(jax.nn.one_hot(labels, 8) * jax.nn.log_softmax(logits)).sum(-1).mean()

    params = {
        "stem": normal(rng, 3, 3, 3, channels) / 3,
        "bias": normal(rng, channels),
        "grouped": normal(rng, 3, 3, channels // 4, channels) / 3,
        "strided": normal(rng, 3, 3, channels, 2 * channels) / 6,
        "head": normal(rng, 2 * channels, 8),
    }
    images = rng.standard_normal((batch, side, side, 3)).astype(np.float32)
    return loss, params, images, rng.integers(8, size=batch, dtype=np.int32)
