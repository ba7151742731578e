"""Shortest paths from one vertex, over processes that exchange only the partition's lists.

./dev python -m torch.distributed.run --standalone --nproc-per-node 4 examples/shortest_paths.py \
    examples/roads.txt 100

Each row of the file is "source target [length]". It prints each vertex and its distance.
"""

import argparse
import math
from pathlib import Path

import torch
import torch.distributed as dist

import shardplan
from shardplan.v1.partition_pb2 import GraphPart


def own_part(path: Path) -> GraphPart:
    """One rank asks, and hands each of the others its part."""
    parts = None
    if dist.get_rank() == 0:
        with shardplan.Client() as client:
            answer = client.partition(path, dist.get_world_size(), format="edges")
        parts = [part.SerializeToString() for part in answer.parts]
    own = [b""]
    dist.scatter_object_list(own, parts)
    return GraphPart.FromString(own[0])


def in_edges(path: Path, vertices: set[int]) -> list[tuple[int, int, float]]:
    with path.open() as file:
        rows = (line.partition("#")[0].split() for line in file)
        edges = ((int(r[0]), int(r[1]), float(r[2]) if len(r) > 2 else 1.0) for r in rows if r)
        return [edge for edge in edges if edge[1] in vertices]


def distances_from(start: int, part: GraphPart, path: Path) -> dict[int, float]:
    """Bellman and Ford's method. Lengths must not be negative."""
    # A rank holds its own vertices' values, and then each peer's in the order of its list.
    held = [*part.vertices, *(vertex for peer in part.receives for vertex in peer.vertices)]
    place = {vertex: index for index, vertex in enumerate(held)}
    own_count = len(part.vertices)

    def places(vertices: list[int]) -> torch.Tensor:
        return torch.tensor([place[vertex] for vertex in vertices], dtype=torch.int64)

    edges = in_edges(path, set(part.vertices))
    sources, targets = places([edge[0] for edge in edges]), places([edge[1] for edge in edges])
    lengths = torch.tensor([edge[2] for edge in edges], dtype=torch.float64)
    outgoing = places([vertex for send in part.sends for vertex in send.vertices])
    send_counts, receive_counts = [0] * dist.get_world_size(), [0] * dist.get_world_size()
    for send in part.sends:
        send_counts[send.to] = len(send.vertices)
    for receive in part.receives:
        receive_counts[receive.peer] = len(receive.vertices)

    values = torch.tensor([0 if one == start else math.inf for one in held], dtype=torch.float64)
    changed = torch.tensor(1)
    while changed:
        dist.all_to_all_single(values[own_count:], values[outgoing], receive_counts, send_counts)
        relaxed = values.scatter_reduce(0, targets, values[sources] + lengths, "amin")
        changed = (relaxed < values).sum()
        dist.all_reduce(changed)
        values = relaxed
    return dict(zip(part.vertices, values[:own_count].tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description="Shortest paths from one vertex")
    parser.add_argument("graph", type=Path)
    parser.add_argument("start", type=int)
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    own = distances_from(arguments.start, own_part(arguments.graph), arguments.graph)
    gathered: list[dict[int, float]] = [{} for _ in range(dist.get_world_size())]
    dist.gather_object(own, gathered if dist.get_rank() == 0 else None)
    for vertex, distance in sorted(pair for part in gathered for pair in part.items()):
        print(vertex, distance)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
