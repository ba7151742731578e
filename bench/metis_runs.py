"""The baseline for partitions: METIS itself, on the undirected graph, weighted by in-edges."""

import ctypes
import ctypes.util
import itertools

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.int64]

OPTIONS, OBJECTIVE, SEED = 40, 1, 8  # the length of METIS 5.1's options, and two places in them
CUT, VOLUME = 0, 1
SEEDS = range(1, 7)
METIS_OK = 1


def volume_of(edges: Indexes, owners: Indexes) -> int:
    """`edges` has a row for each: the indexes of its source and its target."""
    sources, readers = edges[:, 0], owners[edges[:, 1]]
    crossing = owners[sources] != readers
    return len(np.unique(readers[crossing] * len(owners) + sources[crossing]))


def imbalance_of(edges: Indexes, owners: Indexes, parts: int) -> float:
    return float(np.bincount(owners[edges[:, 1]]).max() * parts / len(edges)) - 1


def metis_owners(edges: Indexes, count: int, parts: int, objective: int, seed: int) -> Indexes:
    both = np.concatenate([edges, edges[:, ::-1]])
    both = both[both[:, 0] != both[:, 1]]
    vertices, neighbours = np.divmod(np.unique(both[:, 0] * count + both[:, 1]), count)
    options = np.full(OPTIONS, -1)
    options[[OBJECTIVE, SEED]] = objective, seed
    starts = np.searchsorted(vertices, np.arange(count + 1))
    weights = np.bincount(edges[:, 1], minlength=count)
    given = [[count], [1], starts, neighbours, weights, None, None, [parts], None, None, options]
    arrays = [None if one is None else np.array(one, np.int32) for one in given]
    cut, owners = np.zeros(1, np.int32), np.zeros(count, np.int32)
    pointers = [None if one is None else one.ctypes for one in (*arrays, cut, owners)]
    if ctypes.CDLL(ctypes.util.find_library("metis")).METIS_PartGraphKway(*pointers) != METIS_OK:
        raise ValueError("METIS failed")
    return owners.astype(np.int64)


def best_of_twelve(edges: Indexes, count: int, parts: int) -> int:
    """The least volume over six seeds of either objective, whatever balance the runs reach."""
    return min(
        volume_of(edges, metis_owners(edges, count, parts, objective, seed))
        for objective, seed in itertools.product((CUT, VOLUME), SEEDS)
    )
