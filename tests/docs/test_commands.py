"""Runs the commands of the README and the manual in a scratch folder, and compares their output.

A `console` block has commands after "$ ", each followed by its output. There "..." on a line of its
own stands for any number of lines. An `sh` block has only commands. The PyTorch snippet is run by
tests/clients/python/torch/test_example.py.
"""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, STDOUT

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text()
PAGES_WITH_OUTPUT = [
    page for page in sorted(ROOT.glob("docs/*.md")) if "```console" in page.read_text()
]

# These install packages and build in the checkout, so a test cannot run them.
NOT_RUN = [
    "./dev demo",  # its plan is the first that the README shows
    "./dev test",  # this test is part of it
    # test_example.py starts the same script.
    "./dev python -m torch.distributed.run --standalone --nproc-per-node 4 examples/train_llama.py",
]


def commands_in(text):
    """Each command, and the output shown for it or None."""
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", text, re.DOTALL):
        joined = block.replace("\\\n", "")
        if kind == "sh":
            commands = (line.partition("#")[0].strip() for line in joined.splitlines())
            yield from ((command, None) for command in commands if command)
        else:
            for entry in re.split(r"^\$ ", joined, flags=re.MULTILINE)[1:]:
                command, _, shown = entry.partition("\n")
                yield command, shown


def shows(shown, output):
    lines = (
        "(?:.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), output) is not None


def run_in_order(commands, tmp_path):
    """Returns those that it left out."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "build").mkdir()
    (tmp_path / "build" / "bin").symlink_to(os.environ["SHARDPLAN_BIN"])
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
    }
    exports, skipped = "", []
    with ExitStack() as servers:
        for command, shown in commands:
            shell = ["bash", "-c", f"{exports}exec {command.removesuffix('&')}"]
            options = {"cwd": tmp_path, "env": environment, "text": True}
            if command.startswith("./dev"):
                skipped.append(command)
            elif command.startswith("export "):
                exports += command + "\n"
            elif command.endswith("&"):
                servers.callback(
                    servers.enter_context(subprocess.Popen(shell, **options)).terminate
                )
            else:
                done = subprocess.run(shell, stdout=PIPE, stderr=STDOUT, timeout=300, **options)
                assert done.returncode == 0, f"{command}\n{done.stdout}"
                assert shown is None or shows(shown, done.stdout), f"{command}\n{done.stdout}"
    return skipped


def test_the_readmes_commands_run_and_print_what_is_shown(tmp_path):
    assert run_in_order(commands_in(README), tmp_path) == NOT_RUN


@pytest.mark.parametrize("page", PAGES_WITH_OUTPUT, ids=lambda page: page.name)
def test_the_manual_shows_real_output(page, tmp_path):
    commands = [entry for entry in commands_in(page.read_text()) if entry[1] is not None]
    assert run_in_order([("export PATH=$PWD/build/bin:$PATH", None), *commands], tmp_path) == []


def test_the_first_output_is_the_demos():
    demo = re.search(r"local plan=\((.*)\)", (ROOT / "dev").read_text())[1]
    first = next(command for command, shown in commands_in(README) if shown)
    assert first == f"build/bin/shardplan {demo}"


def test_output_that_differs_is_noticed():
    assert shows("a\n...\nd\n", "a\nb\nc\nd\n")
    assert not shows("a\n...\nc\n", "a\nb\nc\nd\n")
    assert not shows("1.0 s\n", "100 s\n")
