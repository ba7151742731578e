"""A slip in any command, flag or value gives status 2, and a message with the right word.

The commands and flags are read from the programs' help, so a new one is tested too.
"""

import os
import subprocess
from pathlib import Path

import pytest
from help_pages import commands, program

EXAMPLES = Path(__file__).parents[3] / "examples"
PLAN = EXAMPLES.parent / "tests/compatibility/files/0.1/searched.plan.json"
TOP, *COMMANDS, SERVER = commands()

# What makes a command line right but for the slip: by argument, by flag, and by command.
SAMPLES = {
    "MODEL": EXAMPLES / "mlp.graph.json",
    "PLAN": PLAN,
    "FIRST": PLAN,
    "SECOND": PLAN,
    "PROBLEM": EXAMPLES / "attention.problem.json",
    "BUFFERS": EXAMPLES / "buffers.csv",
    "TABLES": EXAMPLES / "tables.csv",
    "GRAPH": EXAMPLES / "roads.txt",
    "FILE...": os.devnull,
    "NAME": "ReLU",
    "--cluster": "h100:1x4",
    "--global-batch": "64",
    "--parts": "2",
    "--to": "torch",
    "--devices": "2",
    "--shapes": "[[4]]",
}
ALSO_NEEDED = {
    "shardplan explain": {"--why-not": None, "--sequence-parallel": None},
    "shardplan reshard": {"--mesh": "x=2", "--shape": "4", "--from": "x", "--to": "_"},
    "shardplan size": {"--device": "h100"},
}
NUMBERS = ("N", "K", "N,N", "SEED", "SECONDS", "SHARE", "FRACTION", "FACTOR", "0..3")


def refusal(name, *words):
    """Its one message. The time limit ends a server that took its flags."""
    environment = {key: value for key, value in os.environ.items() if "SHARDPLAN_" not in key}
    command = [program(name), *map(str, words)]
    done = subprocess.run(
        command, input="", capture_output=True, text=True, env=environment, timeout=20, check=False
    )
    assert (done.returncode, done.stdout) == (2, ""), f"{words}: {done.stderr}"
    return done.stderr


def refusal_of_value(command, flag, value):
    given = {each.name: SAMPLES[each.name] for each in command.flags if each.is_required}
    also = ALSO_NEEDED.get(str(command), {})
    given |= {name: sample for name, sample in also.items() if name not in flag.excluded}
    given |= {flag.name: value}
    arguments = [SAMPLES[argument] for argument in command.arguments]
    words = (word for pair in given.items() for word in pair if word is not None)
    return refusal(*command.words, *arguments, *words)


def own_flags(command):
    """Those that every command has are tried with the first."""
    shared = set.intersection(*(set(each.flags) for each in COMMANDS))
    return [flag for flag in command.flags if command == COMMANDS[0] or flag not in shared]


def stuttered(word):
    return word + word[-1]


each_command = pytest.mark.parametrize("command", [*COMMANDS, SERVER], ids=str)


def test_the_help_is_read():
    [plan] = (command for command in COMMANDS if command.words[1] == "plan")
    flags = {flag.name: flag for flag in plan.flags}
    assert plan.arguments == ("MODEL",)
    assert flags["--cluster"].is_required
    assert flags["--recompute"].words == ["none", "selective", "full"]
    assert flags["--sequence-parallel"].names == ("--sequence-parallel", "--no-sequence-parallel")
    assert (flags["--json"].kind, flags["--memory-limit"].kind) == (None, "SIZE")


def test_a_misspelt_command():
    for command in COMMANDS:
        name = command.words[1]
        message = refusal("shardplan", stuttered(name), "--json")
        assert f'unknown command "{stuttered(name)}"; did you mean "{name}"?' in message


@pytest.mark.parametrize("command", [TOP, *COMMANDS, SERVER], ids=str)
def test_a_misspelt_flag(command):
    names = [name for flag in own_flags(command) for name in flag.names if name.startswith("--")]
    for name in names:
        message = refusal(*command.words, stuttered(name))
        assert f'unknown flag "{stuttered(name)}"; did you mean "{name}"?' in message


@each_command
def test_a_misspelt_word(command):
    for flag in own_flags(command):
        for word in flag.words:
            message = refusal_of_value(command, flag, stuttered(word))
            assert flag.name.removeprefix("--") in message
            assert f'"{stuttered(word)}"; did you mean "{word}"?' in message


@each_command
def test_a_misspelt_number_or_size(command):
    for flag in own_flags(command):
        if flag.kind in (*NUMBERS, "SIZE"):
            typed = "1O" if flag.kind in NUMBERS else "7GbB"
            message = refusal_of_value(command, flag, typed)
            assert flag.name in message
            assert f'not "{typed}"' in message


@each_command
def test_a_misspelt_device(command):
    for flag in own_flags(command):
        if flag.kind == "CLUSTER" or flag.name == "--device":
            typed = "h1000:1x4" if flag.kind == "CLUSTER" else "h1000"
            assert '"h1000"; did you mean "h100"?' in refusal_of_value(command, flag, typed)


def test_a_misspelt_pin():
    job = [EXAMPLES / "gpt2.json", "--cluster", "h100:1x2", "--global-batch", 2]
    message = refusal("shardplan", "estimate", *job, "--pin", "*.c_porj.wieght=_,_")
    assert 'no operator; did you mean "*.c_proj.weight"?' in message


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plan m -dp 2", 'unknown flag "-dp"; did you mean "--dp"?'),
        ("plan m -output=plan.json", 'did you mean "--output"?'),
        ("plan m \N{EM DASH}tp 2", 'did you mean "--tp"?'),
        (
            "plan m --Global_Batch=8",
            'unknown flag "--Global_Batch"; did you mean "--global-batch"?',
        ),
        ("plan m --memory 70GiB", 'did you mean "--memory-limit"?'),
        ("plan m --batch 8", 'did you mean "--global-batch" or "--micro-batch"?'),
        ("plan m extra --dpp 2", 'did you mean "--dp"?'),
        ("plan m --colour", "choose from --help, --json"),
        ("estimate m --sample 1", 'unknown flag "--sample"; it is a flag of plan'),
        ("--json plan m", "--json goes after the command"),
        ("help", 'did you mean "--help"?'),
        ("plan m -o --json", "-o needs a value"),
        ("plan m --dp --tp 2", "--dp needs a value"),
        ("plan m --dp", "--dp needs a value"),
        ("plan m --dp 2 --dp 4", "--dp is given more than once"),
        ("plan m --sequence-parallel false", '"false" belongs to no flag'),
        ("plan m --sequence-parallel=flase", '"flase"; did you mean "false"?'),
        ("plan m", "--cluster is required"),
    ],
)
def test_other_slips(words, message):
    assert message in refusal("shardplan", *words.split())
