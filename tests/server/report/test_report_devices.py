"""What the page lights, against the plan's groups and `shardplan groups`."""

import json
import random
import re

import pytest
from report_reader import explanation_in, groups_of, with_explanation
from selenium.webdriver import ActionChains, Keys

from browser import EXAMPLES, write_report

TENSOR_CHIPS = "#operators .chip[title]"


def plan_of(report):
    return json.loads(report.with_name("plan.json").read_text())


def pieces_of(member):
    """For each dimension, its ranges as the page writes them."""
    starts_and_lengths = zip(member["slice_offsets"], member["slice_shape"], strict=True)
    return [
        [
            f"{piece['begin']}:{piece['end']}"
            for piece in member["slice_pieces"]
            if piece["dim"] == dim
        ]
        or [f"{start}:{int(start) + int(length)}"]
        for dim, (start, length) in enumerate(starts_and_lengths)
    ]


def check_shards(reader, matrix, shape, layout, ranks):
    """The lit tensor, on some ranks of one position along the pipeline."""
    split = layout.partition("/sum=")[0]  # the holders of a slice's terms are lit together
    flags = ("--layout", split, "--shape", ",".join(map(str, shape)))
    answer = groups_of(matrix, *flags)
    members = {member["rank"]: member for member in answer["members"]}
    order = list(members)
    per_position = len(order) // int(matrix["axes"][0]["size"])
    for rank in ranks:
        slice_text = reader.facts(rank)["Slice"]
        if "0" in members[rank]["slice_shape"]:
            assert slice_text == "empty"
            continue
        shown = [re.findall(r"\d+:\d+", line) for line in slice_text.splitlines()]
        assert shown == [pieces[:4] for pieces in pieces_of(members[rank])], (layout, rank)
        holders = answer["groups"][members[rank]["group"]]["ranks"]
        position = order.index(rank) // per_position
        beside = [other for other in holders if order.index(other) // per_position == position]
        assert reader.lit_with(rank) == sorted(beside), (layout, rank)


def test_an_axis_lights_the_plans_groups(reader, piped):
    reader.open(piped)
    groups = [group for group in plan_of(piped)["groups"] if len(group["axes"]) == 1]
    assert {group["axes"][0] for group in groups} == set(reader.texts("#axes button"))
    for group in groups:
        reader.choose_axis(group["axes"][0])
        assert reader.lit_with(group["ranks"][-1]) == sorted(group["ranks"])


def test_tensors_light_their_shards(reader, piped):
    reader.open(piped)
    explanation = explanation_in(piped)
    matrix = explanation["plan"]["deviceMatrix"]
    seen = set()
    for index, block in enumerate(explanation["blocks"]):
        reader.choose_block(index)
        tensors = [
            (tuple(tensor["shape"]), layout)
            for operator in block["operators"]
            for tensor in operator["inputs"] + operator["outputs"]
            for layout in dict.fromkeys([tensor["layout"], tensor.get("stored", tensor["layout"])])
        ]
        last_rank = (block["stages"][0] % 2 * 12) + 11
        for chip, (shape, layout) in enumerate(tensors):
            if shape and layout not in seen:
                seen.add(layout)
                reader.press(TENSOR_CHIPS, chip)
                check_shards(reader, matrix, shape, layout, [last_rank])
    assert any("3.tp" in layout for layout in seen)
    assert any("/sum=" in layout for layout in seen)


def test_a_tensor_is_only_on_the_stages_that_hold_it(reader, piped):
    reader.open(piped)
    reader.choose_block(0)
    reader.press(TENSOR_CHIPS, 0)
    assert reader.facts(12)["Slice"] == "none: it runs other blocks"
    assert ":" in reader.facts(11)["Slice"]


@pytest.mark.parametrize(
    ("shape", "layout"),
    [([5, 7], "tp,dp"), ([13], "tp.dp"), ([36, 2], "dp.2.tp,_"), ([4], "dp/sum=tp")],
)
def test_uneven_and_empty_shards_in_any_device_order(reader, piped, tmp_path, shape, layout):
    explanation = explanation_in(piped)
    matrix = explanation["plan"]["deviceMatrix"]
    matrix["devices"] = random.Random(1).sample(range(24), 24)
    explanation["blocks"] = explanation["blocks"][:1]
    explanation["blocks"][0]["operators"][0]["inputs"][0].update(shape=shape, layout=layout)
    reader.open(with_explanation(piped, explanation, tmp_path / "shuffled.html"))
    reader.press(TENSOR_CHIPS, 0)
    check_shards(reader, matrix, shape, layout, matrix["devices"][:12])
    term = reader.facts(matrix["devices"][6]).get("Sum")
    assert term == ("term 3 of 4, along tp" if "/sum" in layout else None)


def test_a_collective_lights_its_group(reader, piped):
    reader.open(piped)
    matrix = explanation_in(piped)["plan"]["deviceMatrix"]
    axes = reader.texts(".collective .chip code")
    assert len(set(axes)) > 1
    for along in set(axes):
        reader.press(".collective .chip", axes.index(along))
        assert reader.lit_with(7) == groups_of(matrix, "--along", along, "--rank", "7")["ranks"]


def test_the_pointer_shows_a_device_and_a_click_keeps_it(reader, piped):
    reader.open(piped)
    reader.enter("#rank", 22)
    reader.run("document.getElementById('devices').scrollIntoView()")
    ring, heading = reader.find("#device-cursor"), reader.find("#devices h2")
    x, y = (round(ring.rect[key] - heading.rect[key] + 10) for key in "xy")
    x, y = x - heading.rect["width"] // 2, y - heading.rect["height"] // 2
    reader.enter("#rank", 0)

    def point(*offset):
        return ActionChains(reader.browser, duration=0).move_to_element_with_offset(
            heading, *offset
        )

    point(x, y).perform()
    assert reader.texts("#device-facts dd")[0] == "node 3 · stages 1, 3 · pp=1 dp=2 tp=2"
    point(0, 0).perform()
    assert reader.find("#rank").get_property("value") == "0"
    point(x, y).click().perform()
    point(0, 0).perform()
    assert reader.find("#rank").get_property("value") == "22"


def test_keys_choose_an_axis_and_a_device(reader, piped):
    reader.open(piped)
    reader.find("#axes button").send_keys(Keys.ENTER)
    keys = Keys.TAB * 3 + Keys.LEFT + Keys.RIGHT * 8
    ActionChains(reader.browser).send_keys(keys).perform()
    assert reader.texts("#device-facts dd")[1] == "8, 20 (2 devices on 2 nodes)"


def test_16384_devices(reader, tmp_path):
    flags = (
        "--cluster h100:2048x8 --global-batch 2048 --seq-len 8192"
        " --dp 128 --tp 8 --pp 16 --zero 1 --micro-batch 1"
    )
    report = write_report(tmp_path, EXAMPLES / "llama-3.1-405b.json", flags, "estimate")
    reader.open(report, "dark")
    groups = [group for group in plan_of(report)["groups"] if 9999 in group["ranks"]]
    for axis in ("tp", "pp"):
        reader.choose_axis(axis)
        assert [reader.lit_with(9999)] == [g["ranks"] for g in groups if g["axes"] == [axis]]
    assert reader.find("#device-map").rect["height"] < 600
    assert reader.find("#node-map").is_displayed()
    assert reader.run("return document.querySelectorAll('*').length") < 3000
