"""The oracle: JAX's own value_and_grad, on one device."""

import jax
import numpy as np

import shardplan.jax


def unsharded(loss, *arguments, has_aux=False):
    return jax.jit(jax.value_and_grad(loss, has_aux=has_aux))(*arguments)


def assert_close(got, wanted):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for (path, x), y in zip(jax.tree.leaves_with_path(got), jax.tree.leaves(wanted), strict=True):
        tolerance = 2e-5 * np.abs(y).max() + 1e-7
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance, err_msg=str(path), strict=True)


def checked(loss, *arguments, wanted=None, **options):
    parallel = shardplan.jax.parallelize(loss, *arguments, **options)
    wanted = wanted or unsharded(loss, *arguments, has_aux=options.get("has_aux", False))
    assert_close(parallel.step(*arguments), wanted)
    return parallel
