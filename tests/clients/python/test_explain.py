"""explain, through the Python client and the command line."""

import json
import re
import shlex

import pytest
from saved_plans import EXAMPLES, JOB, LLAMA, command

import shardplan
from shardplan.v1 import job_pb2

CLUSTER = "h100:2x8"


@pytest.fixture(scope="module")
def saved(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    shardplan.save_plan(client.plan(LLAMA, CLUSTER, **JOB), folder / "free.json")
    piped = client.estimate(LLAMA, CLUSTER, **JOB, tp=2, pp=4, zero=1)
    shardplan.save_plan(piped, folder / "piped.json")
    return folder


def printed(saved, *arguments):
    outcome = command("explain", *arguments, folder=saved)
    assert (outcome.returncode, outcome.stderr) == (0, "")
    return outcome.stdout


@pytest.mark.parametrize("name", ["free.json", "piped.json"])
def test_the_parts_add_up_to_the_saved_estimate(client, saved, name):
    estimate = shardplan.load_plan(saved / name).estimate
    explanation = client.explain(saved / name)
    assert explanation.plan.estimate == estimate and not explanation.warnings
    exposed = sum(axes.activation_seconds + axes.parameter_seconds for axes in explanation.traffic)
    assert exposed == pytest.approx(
        estimate.time.activation_traffic + estimate.time.parameter_traffic
    )
    peaks = [position.peak_memory_bytes for position in explanation.positions]
    assert max(peaks) == estimate.peak_memory_bytes
    collectives = [collective for block in explanation.blocks for collective in block.collectives]
    assert collectives and all(collective.cause for collective in collectives)


def test_a_printed_explanation_fits_a_screen_and_all_lists_the_rest(saved):
    brief = printed(saved, "piped.json")
    assert len(brief.splitlines()) <= 70 and max(map(len, brief.splitlines())) <= 100
    for part in ["traffic over tp", "pipeline bubble", "optimizer state", "Position", "--all"]:
        assert part in brief
    assert "--all" not in printed(saved, "piped.json", "--all")


def test_another_cluster_is_explained_as_reprice_gives_it(client, saved):
    there = client.explain(saved / "piped.json", cluster="a100-80gb:4x4")
    assert there.plan.estimate == client.reprice(saved / "piped.json", "a100-80gb:4x4").estimate


def test_a_saved_estimate_that_no_longer_holds_gives_a_warning(client, saved):
    plan = shardplan.load_plan(saved / "free.json")
    step = plan.estimate.step_seconds
    plan.estimate.step_seconds += 1
    plan.estimate.time.compute += 1
    explanation = client.explain(plan)
    assert explanation.plan.estimate.step_seconds == step
    assert "was saved with a predicted step" in explanation.warnings[0]


def test_why_not_gives_what_plan_gives_for_those_pins(client, saved):
    answer = client.explain(saved / "free.json", why_not={"tp": 4, "zero": 3}).why_not
    plan = client.plan(LLAMA, CLUSTER, **JOB, tp=4, zero=3)
    assert (answer.plan.fingerprint, answer.plan.estimate) == (plan.fingerprint, plan.estimate)


@pytest.mark.parametrize(
    "words",
    [
        "--why-not '--tp 4 --micro-batch 2'",
        "--why-not tp=4,micro_batch=2",
        "--why-not=tp=4 micro-batch=2",
        "--why-not tp 4, micro-batch 2",
        "--why-not --tp=4 --threads 1 --micro-batch 2",
    ],
)
def test_pins_after_why_not_may_be_written_in_several_ways(saved, words):
    plain = printed(saved, "free.json", "--why-not", "--tp", 4, "--micro-batch", 2)
    assert "Why not --tp 4 --micro-batch 2\n" in plain
    assert printed(saved, "free.json", *shlex.split(words)) == plain


def test_a_plan_whose_name_could_be_a_pins_may_follow_the_pins(saved, tmp_path):
    (tmp_path / "my_plan").symlink_to(saved / "free.json")
    plain = printed(tmp_path, "my_plan", "--why-not", "--tp", 4)
    assert printed(tmp_path, "--why-not", "--tp", 4, "my_plan") == plain


def test_a_plans_warnings_reach_its_explanation(client, saved):
    plan = shardplan.load_plan(saved / "free.json")
    plan.warnings.append("there is no rule for rare_op")
    assert list(client.explain(plan).warnings) == ["there is no rule for rare_op"]


@pytest.mark.parametrize(
    ("pins", "cause"),
    [("--tp 3", "3"), ("--dp 16 --zero 0 --recompute none", "over the limit")],
)
def test_pins_that_cannot_work_are_an_answer(saved, pins, cause):
    report = printed(saved, "free.json", "--why-not", *pins.split())
    assert cause in report.partition("It cannot work: ")[2]


def test_why_not_says_if_the_plan_itself_does_not_fit(saved):
    words = ("--why-not", "--zero", "3")
    assert "does not fit" not in printed(saved, "free.json", *words)
    assert "does not fit" in printed(saved, "free.json", "--cluster", "a100-40gb:2x8", *words)


def test_why_not_says_that_a_pinned_tp_is_classic(client, saved):
    plan = client.plan(EXAMPLES / "gpt2.json", "h100:2x5", global_batch=1)
    shardplan.save_plan(plan, saved / "uneven.json")
    answer = printed(saved, "uneven.json", "--why-not", "--tp", plan.degrees.tp)
    assert "a pinned tp allows only classic uses" in answer


def test_a_tied_parameter_has_all_its_readers_and_positions(client, saved):
    plan = client.estimate(EXAMPLES / "gpt2.json", "h100:1x3", global_batch=6, pp=3)
    tied = client.explain(plan, detail="lm_head.weight").detail
    assert (tied.op, tied.other_readers, tied.positions) == ("transformer.wte", ["lm_head"], [0, 2])
    shardplan.save_plan(plan, saved / "tied.json")
    assert "pipeline positions 0, 2" in printed(saved, "tied.json", "--detail", "wte.weight")


def test_a_name_with_control_characters_can_be_given_and_pinned(client, saved):
    text = (EXAMPLES / "mlp.graph.json").read_text()
    name = "d\x1b[31m\n\u202e.weight"
    (saved / "odd.graph.json").write_text(text.replace('"down.weight"', json.dumps(name)))
    shardplan.save_plan(client.plan(saved / "odd.graph.json", "h100:1x4"), saved / "odd.json")
    offer = re.search("--why-not .*", printed(saved, "odd.json", "--detail", name))[0]
    assert "Why not" in printed(saved, "odd.json", *shlex.split(offer))


def test_each_pin_that_a_detail_offers_can_be_pasted(saved):
    report = printed(saved, "piped.json", "--detail", "mlp.down_proj")
    assert "one of 32 alike" in report
    offers = re.findall(r"--why-not --pin .*", report)
    assert offers
    for offer in offers:
        answer = printed(saved, "piped.json", *shlex.split(offer))
        assert offer.removeprefix("--why-not ") in answer


def test_the_pins_of_a_runner_up_give_it(client, saved):
    runners_up = client.explain(saved / "free.json", runners_up=True).runners_up
    assert len(runners_up) > 5
    for runner_up in runners_up[::4]:
        pins = {field.name: value for field, value in runner_up.pins.ListFields()}
        if "recompute" in pins:
            pins["recompute"] = job_pb2.Recompute.Name(pins["recompute"]).split("_")[1].lower()
        call = client.estimate if runner_up.classic else client.plan
        assert call(LLAMA, CLUSTER, **JOB, **pins).estimate == runner_up.estimate


def test_python_and_the_command_write_the_same_page_and_trace(client, saved, tmp_path):
    client.explain(saved / "piped.json", html=tmp_path / "a.html", trace=tmp_path / "a.json")
    report = printed(tmp_path, saved / "piped.json", "--html", "b.html", "--trace", "b.json")
    assert report == printed(saved, "piped.json")
    assert (tmp_path / "a.html").read_text() == (tmp_path / "b.html").read_text()
    trace = json.loads((tmp_path / "b.json").read_text())
    assert trace == json.loads((tmp_path / "a.json").read_text()) and trace["traceEvents"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--html free.json", "would overwrite"),
        ("--html a --trace ./a", "would overwrite"),
        ("--html - --json", "standard output"),
        ("--tp 4", "put --why-not before it"),
        ("--why-not", "takes the pins"),
        ("--why-not 4", "takes the pins"),
        ("--why-not tpp=4", "--tp"),
        ("--why-not --zero 7", "zero"),
        ("--why-not --pin '*.q_porj.weight=tp,_'", "q_proj"),
        ("--detail mlp.down_porj", "down_proj"),
    ],
)
def test_bad_input_is_refused_with_the_cause_and_writes_nothing(saved, words, message):
    before = {path.name: path.read_bytes() for path in saved.iterdir()}
    outcome = command("explain", "free.json", *shlex.split(words), folder=saved)
    assert outcome.returncode == 2 and message in outcome.stderr
    assert {path.name: path.read_bytes() for path in saved.iterdir()} == before
