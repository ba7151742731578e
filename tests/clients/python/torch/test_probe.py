"""The probe on real Gloo ranks. No test depends on what a timing comes to."""

from unittest import mock

import pytest
import torch
import torch.distributed as dist

from shardplan import BadInputError, Client
from shardplan.torch.probe import calibrate


def probe(hosts, **keywords):
    """The cluster, and on rank 0 the spreads of the collectives that went to the server."""
    seed = torch.get_rng_state()
    with (
        mock.patch("socket.gethostname", return_value=hosts[dist.get_rank()]),
        mock.patch.object(Client, "calibrate", autospec=True, side_effect=Client.calibrate) as call,
    ):
        cluster = calibrate(**keywords)
    assert torch.equal(seed, torch.get_rng_state())
    timings = call.call_args.kwargs["collectives"] if call.called else []
    return cluster.SerializeToString(), {(each.nodes, each.ranks_per_node) for each in timings}


def test_every_rank_gets_the_cluster_that_is_saved(ranks, server, tmp_path, request):
    path = tmp_path / "cluster.json"
    results = ranks.run(4, probe, "aabb", output=path)
    assert results[0][1] == {(1, 2), (2, 1), (2, 2)}
    model = request.config.rootpath / "examples" / "mlp.graph.json"
    with Client(server) as client:
        saved, preset = (client.estimate(model, each).cluster for each in (path, "cpu:2x2"))
    assert {cluster for cluster, _ in results} == {saved.SerializeToString()}
    assert (saved.nodes, saved.devices_per_node) == (2, 2)
    assert saved.inside_node != preset.inside_node
    assert saved.device.launch_seconds != preset.device.launch_seconds
    assert saved.device.peak_float32_flops != preset.device.peak_float32_flops


def test_uneven_nodes_are_refused(ranks):
    with pytest.raises(BadInputError, match="equally many ranks"):
        ranks.run(3, probe, "aab", cluster="cpu:1x3")
