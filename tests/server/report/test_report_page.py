"""The page's figures, charts and themes, and that it stays one inert file."""

import json

import pytest
from report_reader import explanation_in, with_explanation
from selenium.webdriver import Keys

from browser import EXAMPLES, run_shardplan, set_theme, write_report

UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}

HOSTILE_NAMES = [
    "</script><script>document.title='run'</script>",
    "<!--<script>",
    "<img src=x.png onerror=\"document.title='run'\">",
    "\"'`\\ &amp; {script} ${x} \u2028\u2029 é",
    "007",
    "W" * 900,
]


def amount(text):
    number, unit = text.split()
    return pytest.approx(float(number) * UNITS[unit], rel=0.05 if "B" in unit else 0.005)


def spills_sideways(reader):
    return reader.run("return document.documentElement.scrollWidth > innerWidth")


def test_the_figures_are_the_plans(reader, piped):
    reader.open(piped)
    estimate = json.loads(piped.with_name("plan.json").read_text())["estimate"]
    step, mfu, memory = reader.texts("#figures b")
    assert estimate["step_seconds"] == amount(step)
    assert f"{estimate['mfu']:.1%}" == mfu
    assert int(estimate["peak_memory_bytes"]) == amount(memory)
    assert all(label.startswith("Predicted") for label in reader.texts("#figures dt"))
    shares = [float(share.rstrip("%")) for share in reader.texts("#time-parts .share")]
    assert sum(shares) == pytest.approx(100, abs=0.3)
    assert reader.texts("#memory-parts .total .amount") == [memory]


def test_every_collective_is_listed_with_its_cause(reader, piped):
    reader.open(piped)
    for index, block in enumerate(explanation_in(piped)["blocks"]):
        reader.choose_block(index)
        causes = sorted(collective["cause"] for collective in block["collectives"])
        assert sorted(reader.texts(".collective p")) == causes


def test_a_long_block_is_listed_a_part_at_a_time(reader, piped, tmp_path):
    explanation = explanation_in(piped)
    block = explanation["blocks"][0]
    operators = [block["operators"][0] | {"name": f"op{index}"} for index in range(450)]
    explanation["blocks"] = [block | {"operators": operators, "collectives": []}]
    reader.open(with_explanation(piped, explanation, tmp_path / "long.html"))
    assert len(reader.texts(".operator b")) == 200
    for _ in range(2):
        reader.press("#operators > li:last-child button", 0)
    assert reader.texts(".operator b") == [operator["name"] for operator in operators]


def test_keys_walk_through_the_schedule_and_the_memory(reader, piped):
    reader.open(piped)
    timeline = explanation_in(piped)["timeline"]
    reader.find("#schedule-chart").send_keys(Keys.RIGHT * 4)
    turn = timeline["tracks"][0]["turns"][3]
    said = f"Micro-batch {turn['microBatchIndex']}, forward in stage {turn['stage']}:"
    assert reader.find("#turn").text.startswith(said)

    reader.enter("#positions", 1, "change")
    totals = [sum(map(int, held["memory"].values())) for held in timeline["tracks"][1]["held"]]
    reader.find("#memory-chart").send_keys(Keys.LEFT)
    assert totals[totals.index(max(totals)) - 1] == amount(reader.find(".total .amount").text)
    assert reader.find(".total").text.startswith("At ")


def test_the_schedules_boxes_are_as_long_as_its_turns(reader, piped):
    reader.open(piped)
    turns = [
        turn for track in explanation_in(piped)["timeline"]["tracks"] for turn in track["turns"]
    ]
    forward, backward = (
        sum(turn["endSeconds"] - turn["beginSeconds"] for turn in turns if turn["inPass"] == name)
        for name in ("PASS_FORWARD", "PASS_BACKWARD")
    )
    blue, sky, teal, mint = (
        reader.pixels_of("schedule-chart", color) for color in ("blue", "sky", "teal", "mint")
    )
    # Gaps and numbers take some pixels of each box.
    assert (blue + sky) / (teal + mint) == pytest.approx(forward / backward, rel=0.25)


def test_the_runners_up_follow_the_plan(reader, piped):
    reader.open(piped)
    explanation = explanation_in(piped)
    entries = [explanation["plan"], *explanation["runnersUp"]]
    assert len(entries) > 1
    steps = reader.texts("#runners-table td:nth-last-child(3)")
    assert [entry["estimate"]["stepSeconds"] for entry in entries] == [amount(s) for s in steps]


def test_a_plan_that_does_not_fit_says_so(reader, tmp_path):
    flags = "--cluster h100:1x1 --global-batch 1 --seq-len 16384"
    reader.open(write_report(tmp_path, EXAMPLES / "llama-3-8b.json", flags, "estimate"))
    assert "over the" in reader.find("#figures .over").text
    assert reader.pixels_of("memory-chart", "danger") > 100
    assert "16384" in reader.find("#warnings").text.replace(",", "")
    assert reader.lit_with(0) == [0]


@pytest.mark.parametrize("width", [360, 1280])
def test_both_themes_at_any_width(reader, piped, width):
    reader.open(piped, "light", width)
    backgrounds = []
    for theme in ("light", "dark"):
        set_theme(reader.browser, theme)
        reader.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")
        backgrounds.append(reader.find("body").value_of_css_property("background-color"))
        assert reader.pixels_of("memory-chart", "violet") > 100
        assert reader.pixels_of("schedule-chart", "teal") > 100
        assert reader.pixels_of("runners-chart", "accent") > 20
        assert not spills_sideways(reader)
    light, dark = (int(color.removeprefix("rgba(").split(",")[0]) for color in backgrounds)
    assert dark < 40 < 220 < light


def test_names_stay_text(reader, tmp_path):
    def tensor(name, kind, shape):
        return {"name": name, "kind": kind, "shape": shape, "dtype": "bfloat16"}

    tensors, operators, last = [tensor("x", "input", [8, 16, 64])], [], "x"
    for index, name in enumerate(HOSTILE_NAMES):
        width = 64 * (index + 1)
        tensors.append(tensor(f"{name}_w", "parameter", [width + 64, width]))
        operators.append({"name": name, "kind": "linear", "inputs": [last, f"{name}_w"]})
        last = name
    operators.append({"name": "loss", "kind": "mean", "inputs": [last]})
    model = "".join(HOSTILE_NAMES)
    graph = {"name": model, "tensors": tensors, "operators": operators, "outputs": ["loss"]}
    (tmp_path / "graph.json").write_text(json.dumps({"format_version": 1} | graph))
    flags = "--cluster h100:1x4 --dp 2 --tp 2 --zero 3"
    report = write_report(tmp_path, tmp_path / "graph.json", flags, "estimate")

    reader.open(report, width=360)
    assert reader.texts("h1") == [model]
    listed = []
    for index in range(len(explanation_in(report)["blocks"])):
        reader.choose_block(index)
        listed += reader.texts(".operator b")
        for chip in range(len(reader.texts("#operators .chip"))):
            reader.press("#operators .chip", chip)
            assert not spills_sideways(reader)
    assert set(listed) >= set(HOSTILE_NAMES)
    assert len(reader.texts("script")) == 2
    assert reader.texts("img") == []
    assert reader.browser.title.endswith("shardplan")


def test_the_policy_refuses_any_other_script(reader, piped, tmp_path):
    (tmp_path / "other.js").write_text("document.title = 'run'")
    scripts = "<script src=other.js></script><script>document.title = 'run'</script></body>"
    (tmp_path / "page.html").write_text(piped.read_text().replace("</body>", scripts))
    reader.browser.get((tmp_path / "page.html").as_uri())
    assert reader.run("return document.title").endswith("shardplan")
    assert sum("Content Security Policy" in message for message in reader.complaints()) == 2


def test_the_same_plan_gives_the_same_page(piped, tmp_path):
    again = tmp_path / "again.html"
    run_shardplan("explain", piped.with_name("plan.json"), "--html", again, "--threads", "1")
    assert again.read_bytes() == piped.read_bytes()
