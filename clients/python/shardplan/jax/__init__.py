"""The JAX frontend: captures a loss function, has it planned, and shards it by the plan."""

from shardplan.jax.parallel import Parallel
from shardplan.jax.parallelizing import export, parallelize

__all__ = ["Parallel", "export", "parallelize"]
