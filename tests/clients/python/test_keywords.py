"""A slip in any keyword or its value raises an error that has the right word."""

import inspect
import re
import subprocess
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
from help_pages import commands, program

import shardplan
from shardplan.keywords import keyword_types, size_in_bytes
from shardplan.plan_request import PinOptions

EXAMPLES = Path(__file__).parents[3] / "examples"
PLAN = EXAMPLES.parent / "tests/compatibility/files/0.1/searched.plan.json"
METHODS = {
    name: method
    for name, method in vars(shardplan.Client).items()
    if inspect.isfunction(method) and not name.startswith("_")
}
SAMPLES = {
    "model": EXAMPLES / "mlp.graph.json",
    "cluster": "h100:1x4",
    "plan": PLAN,
    "source": EXAMPLES / "buffers.csv",
    "tables": EXAMPLES / "tables.csv",
    "graph": EXAMPLES / "roads.txt",
    "global_batch": 64,
    "rank": 0,
    "parts": 2,
}
ALSO_NEEDED = {"size": {"device": "h100"}}

KEYWORD_OF_FLAG = {
    "--for": "target",
    "--to": "target",
    "--pin": "pins",
    "--dim": "dims",
    "--strategy-file": "strategy_files",
    "--undirected": "direction",
    "--reversed": "direction",
}
NOT_IN_PYTHON = {
    "plan": {"--output", "--write-problem", "--rank", "--with-programs"},  # save_plan, view_plan
    "estimate": {"--output"},
    "reprice": {"--output"},
    "diff": {"--all"},  # the answer has all
    "explain": {"--all"},
    "place": {"--output"},
    "solve": {"--output"},
    "partition": {"--output"},
    "allocate": {"--threads"},  # it needs only one
    "calibrate": {"--collective", "--ranks", "--nodes"},  # hints=
}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Of no server, since no slip may get as far as one."""
    with shardplan.Client(f"unix:{tmp_path_factory.mktemp('none')}/socket", wait=0) as unused:
        yield unused


def call(client, name, keyword, value):
    parameters = inspect.signature(METHODS[name]).parameters.values()
    needed = [x.name for x in parameters if x.default is x.empty and "VAR" not in x.kind.name]
    given = {each: SAMPLES[each] for each in needed if each not in ("self", keyword)}
    getattr(client, name)(**given | ALSO_NEEDED.get(name, {}) | {keyword: value})


def literals(annotation):
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    is_union = get_origin(annotation) is not None and type(None) in get_args(annotation)
    return [word for each in get_args(annotation) for word in literals(each)] if is_union else []


@pytest.mark.parametrize("name", METHODS)
def test_a_misspelt_keyword_word_number_or_size(client, name):
    for keyword, annotation in keyword_types(METHODS[name]).items():
        typed = keyword + keyword[-1]
        with pytest.raises(TypeError, match=f"no keyword '{typed}'; did you mean '{keyword}'"):
            getattr(client, name)(**{typed: 1})
        for word in literals(annotation):
            message = f"{keyword} is '{word}{word[-1]}'; did you mean '{word}'"
            with pytest.raises(shardplan.BadInputError, match=message):
                call(client, name, keyword, word + word[-1])
        if annotation in (int, int | None, float, float | None):
            with pytest.raises(TypeError, match=f"{keyword} takes a .*number, not '2'"):
                getattr(client, name)(**{keyword: "2"})
        if annotation == int | str | None:
            with pytest.raises(shardplan.BadInputError, match=f"{keyword} is '7GbB'; give bytes"):
                call(client, name, keyword, "7GbB")


def test_a_misspelt_keyword_of_the_client():
    with pytest.raises(TypeError, match=r"Client\(\) has no keyword 'wiat'; did you mean 'wait'"):
        shardplan.Client(wiat=1)


def test_each_flag_is_a_keyword():
    each = {command.words[1]: command for command in commands() if len(command.words) == 2}
    shared = set.intersection(*(set(command.flags) for command in each.values()))
    for name in each.keys() & METHODS.keys():
        keywords = keyword_types(METHODS[name])
        if "request" in keywords:  # the message has all
            continue
        if "why_not" in keywords:  # which holds the pins
            keywords = keywords | PinOptions.__annotations__
        flags = {flag.name for flag in each[name].flags if flag not in shared}
        lacking = {
            flag
            for flag in flags
            if KEYWORD_OF_FLAG.get(flag, flag[2:].replace("-", "_")) not in keywords
        }
        assert lacking == NOT_IN_PYTHON.get(name, set()), name


@pytest.mark.parametrize(
    "size", ["19000", "70GiB", " 1.5 tb ", "80Gi", "1e4KB", "80G", "-1", "1,5GB"]
)
def test_a_size_means_what_it_does_as_a_flag(size):
    command = [program("shardplan"), "allocate", EXAMPLES / "buffers.csv", "--capacity", size]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 2:
        with pytest.raises(shardplan.BadInputError):
            size_in_bytes("capacity", size)
    else:
        [read] = re.findall(r"Capacity +(\d+) bytes", done.stdout)
        assert size_in_bytes("capacity", size) == int(read)
