"""diff, reprice and size, through the Python client and the command line."""

import json

import pytest
from saved_plans import EXAMPLES, JOB, LLAMA, command

import shardplan
from shardplan.v1 import diff_pb2


@pytest.fixture(scope="module")
def saved(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    for name, pins in {"fsdp": {"zero": 3}, "piped": {"tp": 2, "pp": 4, "zero": 1}}.items():
        plan = client.estimate(LLAMA, "h100:2x8", **JOB, **pins)
        shardplan.save_plan(plan, folder / f"{name}.json")
    return folder


def test_a_plan_priced_on_its_own_cluster_comes_back_whole(client):
    plan = client.plan(LLAMA, "h100:1x8", **JOB, tp=4, pp=2, micro_batch=1)
    assert plan.batch_dims and plan.HasField("proof")
    assert client.reprice(plan) == plan


def test_a_plan_on_another_cluster_is_what_estimate_gives_there(client, saved, tmp_path):
    moved = client.reprice(saved / "piped.json", "a100-40gb:4x4")
    shardplan.save_plan(moved, tmp_path / "moved.json")
    assert moved == client.estimate(LLAMA, "a100-40gb:4x4", **JOB, tp=2, pp=4, zero=1)
    assert shardplan.load_plan(tmp_path / "moved.json") == moved


def test_slower_links_cost_time_and_a_lower_limit_the_fit(client, saved):
    before = shardplan.load_plan(saved / "fsdp.json").estimate
    after = client.reprice(saved / "fsdp.json", inter_node_gbps=10, memory_limit="1GiB").estimate
    assert after.time.parameter_traffic > before.time.parameter_traffic
    assert after.time.compute == before.time.compute
    assert before.fits and not after.fits


def test_a_plans_limit_goes_with_it_only_to_a_device_that_has_that_much(client):
    plan = client.estimate(LLAMA, "h100:2x8", **JOB, zero=1, memory_limit="78GiB")
    assert client.reprice(plan, "h200:2x8").estimate.memory_limit_bytes == 78 * 2**30
    moved = client.reprice(plan, "a100-40gb:2x8")
    assert plan.estimate.fits and not moved.estimate.fits
    assert moved == client.estimate(LLAMA, "a100-40gb:2x8", **JOB, zero=1)


def test_repricing_for_another_number_of_devices_is_bad_input(saved):
    outcome = command("reprice", "fsdp.json", "--cluster", "h100:1x8", folder=saved)
    assert outcome.returncode == 2
    assert "for 16 devices, but this cluster has 8" in outcome.stderr


def test_diff_counts_the_parameters_that_are_stored_otherwise(client, saved):
    def stored(name):
        stages = json.loads((saved / name).read_text())["stages"]
        return {each["tensor"]: each["stored"] for stage in stages for each in stage["parameters"]}

    first, second = stored("fsdp.json"), stored("piped.json")
    diff = client.diff(saved / "fsdp.json", shardplan.load_plan(saved / "piped.json"))
    changes = [each for each in diff.changes if each.kind == diff_pb2.CHANGE_KIND_STORED_LAYOUT]
    assert sum(each.count for each in changes) == sum(first[name] != second[name] for name in first)
    assert not diff.same and (diff.first.degrees.pp, diff.second.degrees.pp) == (1, 4)


def test_a_printed_diff_counts_like_changes_and_all_names_them(saved):
    brief = command("diff", "fsdp.json", "piped.json", folder=saved).stdout
    assert len(brief.splitlines()) <= 60 and max(map(len, brief.splitlines())) <= 100
    assert "\n- Degrees  dp 16, ZeRO 3\n+ Degrees  dp 2, tp 2, pp 4, ZeRO 1\n" in brief
    assert "pipeline bubble" in brief and "162  model.embed_tokens.weight" in brief
    whole = command("diff", "fsdp.json", "piped.json", "--all", folder=saved).stdout
    assert "model.layers.{0..31}.mlp.up_proj.weight" in whole and "--all" not in whole


def test_a_repriced_plan_differs_only_in_its_cluster(saved):
    moved = command("reprice", "fsdp.json", "--cluster", "b200:2x8", "-o", "-", folder=saved)
    report = command("diff", "fsdp.json", "-", folder=saved, text=moved.stdout).stdout
    assert [line.split()[1] for line in report.splitlines() if line[:1] == "+"] == ["Cluster"]
    assert "layouts, collectives, stages and recomputation are the same" in report
    assert command("diff", "fsdp.json", "fsdp.json", folder=saved).stdout == (
        "The plans are the same.\n"
    )


def test_diff_names_the_file_that_is_no_plan(saved):
    outcome = command("diff", "fsdp.json", LLAMA, folder=saved)
    assert outcome.returncode == 2
    assert "the second plan" in outcome.stderr and "this is not a plan" in outcome.stderr


def test_a_model_fits_on_its_fewest_nodes_and_not_on_one_less(client):
    job = {**JOB, "pp": 1, "cp": 1}
    sizing = client.size(LLAMA, device="a100-40gb", devices_per_node=2, nodes=[4], **job)
    fewest = sizing.fewest_nodes
    plan = client.plan(LLAMA, f"a100-40gb:{fewest}x2", **job)
    assert sizing.sizes[0].estimate == plan.estimate and sizing.cluster == plan.cluster
    assert sizing.sizes[0].tokens_per_second == pytest.approx(
        64 * 4096 / plan.estimate.step_seconds
    )
    with pytest.raises(shardplan.NoSolutionError) as refusal:
        client.plan(LLAMA, f"a100-40gb:{fewest - 1}x2", **job)
    assert sizing.shortfall.splitlines()[0] in str(refusal.value)


def test_a_printed_sizing_has_a_row_for_each_size():
    job = ["--global-batch", 64, "--seq-len", 4096, "--pp", 1, "--memory-limit", "14GiB"]
    report = command("size", LLAMA, "--cluster", "cluster.json", "--nodes", "1,4", *job).stdout
    rows = [line.split() for line in report.splitlines() if line.strip()[:1].isdigit()]
    assert rows[0][0] == "1" and rows[0][2:] == ["no", "plan"] and rows[-1][0] == "4"
    assert "Fits on" in report and "On 1 node, nothing fits" in report


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 2, "--device h100"),
        (["--device", "h10"], 2, '"h100"'),
        (["--device", "h100:2x8"], 2, "to --cluster"),
        (["--device", "h100", "--devices-per-node", 0], 2, "--devices-per-node"),
        (["--device", "h100", "--memory-limit", "1GiB", "--max-nodes", 2], 3, "over the limit"),
    ],
)
def test_size_refuses_with_the_cause(flags, status, message):
    outcome = command("size", LLAMA, "--global-batch", 8, *flags)
    assert outcome.returncode == status and message in outcome.stderr


def test_size_marks_the_plans_that_are_not_classic(client):
    model, job = EXAMPLES / "gpt2.json", {"global_batch": 1}
    sizing = client.size(model, device="h100", devices_per_node=5, nodes=[1, 2], **job)
    marks = [size.classic for size in sizing.sizes]
    assert marks == [client.plan(model, f"h100:{n}x5", **job).classic for n in (1, 2)]
    assert not all(marks)


def test_a_sizing_that_fails_names_the_flag_that_bounds_it():
    outcome = command("size", LLAMA, "--device", "cpu", "--global-batch", 8, "--max-nodes", 1)
    assert outcome.returncode == 3
    assert outcome.stderr.endswith("more nodes (--max-nodes).\n")


def test_size_takes_a_device_or_a_cluster(client):
    with pytest.raises(shardplan.BadInputError, match="either a device"):
        client.size(LLAMA, device="h100", cluster="h100:2x8", **JOB)
