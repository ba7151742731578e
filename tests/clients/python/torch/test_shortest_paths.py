"""examples/shortest_paths.py over Gloo processes, against Dijkstra's method in this one."""

import heapq
import math
import os
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SCRIPT = Path(__file__).parents[4] / "examples" / "shortest_paths.py"


def dijkstra(edges, start):
    leaving = defaultdict(list)
    for source, target, length in edges:
        leaving[source].append((target, length))
    distances = {vertex: math.inf for edge in edges for vertex in edge[:2]}
    waiting = [(0, start)]
    while waiting:
        distance, vertex = heapq.heappop(waiting)
        if distance < distances[vertex]:
            distances[vertex] = distance
            for target, length in leaving[vertex]:
                heapq.heappush(waiting, (distance + length, target))
    return distances


def test_three_processes_find_the_distances_that_one_does(tmp_path):
    dice = random.Random(0)
    ids = [dice.getrandbits(64) for _ in range(200)]
    edges = [(dice.choice(ids), dice.choice(ids), dice.randint(1, 20)) for _ in range(500)]
    edges += [(ids[0], ids[0], 1), (*edges[0][:2], 1)]
    path = tmp_path / "graph.txt"
    path.write_text("# from to length\n" + "".join("{}\t{}\t{}\n".format(*edge) for edge in edges))
    expected = dijkstra(edges, edges[0][0])
    assert 100 < sum(map(math.isfinite, expected.values())) < len(expected)

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, "--local-addr", "127.0.0.1", "--nproc-per-node", "3", SCRIPT]
    run = subprocess.run(
        [*command, path, str(edges[0][0])],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr
    rows = [line.split() for line in run.stdout.splitlines() if line[:1].isdigit()]
    assert [(int(vertex), float(distance)) for vertex, distance in rows] == sorted(expected.items())
