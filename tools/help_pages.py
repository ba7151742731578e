"""The commands and flags of the built programs, read from their `--help`."""

import functools
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

# "  -o,--output FILE REQUIRED (Env:NAME) Excludes: ...   Save it". The help may start a line below.
_FLAG = re.compile(r" {2,10}((?:-\w, *)?--[\w-]+(?:\{\w+\})?(?:, *--[\w{}-]+)*)(?: (\S+))?(.*)")
_NO_KINDS = ("Needs:", "Excludes:", "REQUIRED")
_WORDS = re.compile(r"(?:[a-z0-9-]+, )*[a-z0-9-]+ or [a-z0-9-]+")


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]  # "-o", "--output"
    kind: str | None  # of its value, such as "SIZE"; None for a switch
    text: str  # the rest of its help

    @property
    def name(self) -> str:
        return next(name for name in self.names if name.startswith("--"))

    @property
    def is_required(self) -> bool:
        return "REQUIRED" in self.text

    @property
    def excluded(self) -> list[str]:
        """The flags that cannot go with it."""
        found = re.search(r"Excludes:((?: --[\w-]+)+)", self.text)
        return found[1].split() if found else []

    @property
    def variable(self) -> str | None:
        found = re.search(r"\(Env:(\w+)\)", self.text)
        return found[1] if found else None

    @property
    def words(self) -> list[str]:
        """The choices, if its value is one of some."""
        found = _WORDS.search(self.text.replace(" (default)", ""))
        is_choice = self.kind in ("NAME", "TARGET")
        return re.split(", | or ", found[0]) if found and is_choice else []


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # "shardplan", "plan"
    arguments: tuple[str, ...]  # "MODEL"
    flags: tuple[Flag, ...]

    def __str__(self) -> str:
        return " ".join(self.words)


def program(name: str) -> Path:
    return Path(os.environ["SHARDPLAN_BIN"], name)


@functools.cache
def help_page(name: str, *words: str) -> str:
    command = [str(program(name)), *words, "--help"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def commands() -> list[Command]:
    """Each program by itself, and each command of `shardplan`."""
    listed = re.split(r"(?im)^subcommands:\n", help_page("shardplan"))[1].split("\n\n")[0]
    names = re.findall(r"(?m)^  ([a-z-]+)", listed)
    each = [("shardplan",), *(("shardplan", name) for name in names), ("shardplan-server",)]
    return [_command(*words) for words in each]


def _command(*words: str) -> Command:
    page = help_page(*words)
    usage = re.findall(r"\[OPTIONS\](.*)", page)[0]
    # An entry is a line, with the deeper ones that follow it.
    entries = re.sub(r"\n {11,}", "  ", page).splitlines()
    flags = [_flag(found) for found in map(_FLAG.fullmatch, entries) if found]
    return Command(words, tuple(usage.replace("[SUBCOMMAND]", "").split()), tuple(flags))


def _flag(found: re.Match[str]) -> Flag:
    names = tuple(re.findall(r"--?[\w-]+", re.sub(r"\{\w+\}", "", found[1])))
    if found[2] is None or found[2] in _NO_KINDS:
        return Flag(names, None, (found[2] or "") + found[3])
    return Flag(names, found[2], found[3])
