"""This folder has no __init__.py: as a package it would hide JAX itself."""

import jax
import pytest

from shardplan.private_server import PrivateServer

# Settings rather than XLA_FLAGS, which other tests' processes would inherit.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_disable_most_optimizations", True)  # compiling is most of the time


@pytest.fixture(scope="session")
def jax_server():
    private = PrivateServer()
    yield private.address
    private.stop()


@pytest.fixture(autouse=True)
def shared_server(jax_server, monkeypatch):
    monkeypatch.setenv("SHARDPLAN_SERVER", jax_server)
