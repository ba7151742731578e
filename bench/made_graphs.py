"""Seeded graphs of the kinds that are partitioned. Each is an array of (source, target) rows."""

import itertools

import numpy as np

from metis_runs import Indexes


def citations(papers: int, seed: int = 0) -> Indexes:
    """Each paper cites a few earlier ones, mostly of its field, and many are never cited."""
    random = np.random.default_rng(seed)
    fields: list[list[int]] = [[] for _ in range(papers // 40)]  # a paper once more per citation
    edges = []
    for paper in range(papers):
        home = int(len(fields) * random.random() ** 2)
        for _ in range(random.integers(1, 4)):
            field = fields[home if random.random() < 0.9 else int(home * random.random())]
            if field:
                field.append(field[random.integers(len(field))])
                edges.append((paper, field[-1]))
        fields[home].append(paper)
    return np.array(edges)


def coauthors(authors: int, seed: int = 0) -> Indexes:
    """A clique for each paper, listed both ways, with many components and some loops."""
    random = np.random.default_rng(seed)
    edges = {(int(author), int(author)) for author in random.integers(authors, size=12)}
    for _ in range(authors * 3 // 4):
        size = min(int(random.zipf(2.6)) + 1, 40)
        team = (random.integers(authors) + random.integers(4 + 2 * size, size=size)) % authors
        if random.random() < 0.25:
            team[0] = authors * random.random() ** 3
        edges.update(itertools.permutations(set(team.tolist()), 2))
    return np.array(sorted(edges))


def mesh(side: int) -> Indexes:
    """A square of triangles, listed both ways."""
    grid = np.arange(side * side).reshape(side, side)
    pairs = [(grid[1:], grid[:-1]), (grid[:, 1:], grid[:, :-1]), (grid[1:, 1:], grid[:-1, :-1])]
    edges = np.concatenate([np.stack([one.ravel(), two.ravel()], 1) for one, two in pairs])
    return np.concatenate([edges, edges[:, ::-1]])


def social(edges: int, seed: int = 0) -> Indexes:
    """Ten edges a vertex, with skewed degrees and shuffled ids. One in ten leaves its community."""
    community = 500
    random = np.random.default_rng(seed)
    count = edges // 10
    sources = random.integers(count, size=edges)
    near = sources // community * community + community * random.random(edges) ** 2
    far = count * random.random(edges) ** 3
    targets = np.where(random.random(edges) < 0.9, near, far).astype(np.int64) % count
    ids = random.permutation(count)
    return np.stack([ids[sources], ids[targets]], 1)
