"""Runs clang-tidy on all C++, a CMake target at a time, and remembers the results.

Most of clang-tidy's time on a file goes into the library headers, so a target's sources are joined
into one unit that reads them once. The price: names in anonymous namespaces must be unique within
a target, and checks that read only a unit's main file see nothing (misc-include-cleaner,
misc-unused-using-decls, misc-unused-alias-decls, and clang's warning of unused constants).
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
CLANG = "clang++-19"
CLANG_TIDY = "clang-tidy-19"

# The static analyzer follows paths through included sources only if the main file is so named.
UNIT_FILE = "UnifiedSource.cc"

# The analyzer gives up on a function after this many steps. Its default, 225,000, takes five
# times as long as this, and longer than all other checks together.
ANALYZER_FLAGS = ("-Xclang", "-analyzer-config", "-Xclang", "max-nodes=20000")

PLACE = re.compile(r"^/[^:\n]+(?=:\d+:\d+: )", re.MULTILINE)
FINDING_START = re.compile(r"^(?=(?:[^:\n]+:\d+:\d+: )?(?:error|warning): )", re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    name: str
    flags: tuple[str, ...]
    sources: tuple[Path, ...]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def read_units(build: Path) -> list[Unit]:
    """Our sources by target, largest unit first so that the cores finish together."""
    groups: dict[tuple[str, tuple[str, ...]], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(build):
            continue
        words = shlex.split(entry["command"])
        output = words.index("-o")
        name = words[output + 1].split("CMakeFiles/")[1].split(".dir/")[0]
        if "foreach_target.h" in source.read_text():  # Highway includes such a file repeatedly
            name = str(source.relative_to(ROOT))
        groups[name, tuple(word for word in words[1:output] if word != "-Werror")].append(source)
    units = [Unit(name, flags, tuple(sorted(files))) for (name, flags), files in groups.items()]
    return sorted(units, key=lambda unit: -sum(file.stat().st_size for file in unit.sources))


def sources_outside(units: list[Unit], folders: list[Path]) -> list[str]:
    """A finding for each committed source that no target builds, and so nothing would check."""
    built = {source for unit in units for source in unit.sources}
    names = run("git", "-C", ROOT, "ls-files", "--", *folders).stdout.splitlines()
    strays = [name for name in names if name.endswith(".cc") and ROOT / name not in built]
    return [f"{name}: error: no target builds this\n" for name in strays if (ROOT / name).exists()]


def included_files(unit: Unit, main: Path) -> list[Path]:
    """Everything that the unit reads, system headers too; nothing if it does not preprocess."""
    rule = run(CLANG, *unit.flags, "-M", main)
    paths = shlex.split(rule.stdout.replace("\\\n", " "))[2:] if rule.returncode == 0 else []
    return [Path(path).resolve() for path in paths]


def fingerprint(unit: Unit, inputs: list[Path], build: Path) -> str:
    """Covers all that the findings depend on, and not where the checkout lies."""
    names = "\n".join([run(CLANG_TIDY, "--version").stdout, *unit.flags, *map(str, inputs)])
    digest = hashlib.sha256(names.replace(str(build), "").replace(str(ROOT), "").encode())
    for path in (CONFIG, Path(__file__), *inputs):
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def real_path(place: re.Match[str]) -> str:
    """A room's headers are reached through links in the build folder; this undoes that."""
    return str(Path(place[0]).resolve()).removeprefix(f"{ROOT}/")


def run_clang_tidy(unit: Unit, main: Path) -> str:
    options = ["--quiet", f"--config-file={CONFIG}", "--header-filter=.*"]
    done = run(CLANG_TIDY, *options, main, "--", *unit.flags, *ANALYZER_FLAGS)
    if done.returncode < 0 or (done.returncode > 0 and not done.stdout):
        sys.exit(f"{CLANG_TIDY} failed on {unit.name}:\n{done.stderr}")
    return PLACE.sub(real_path, done.stdout)


def lint(unit: Unit, build: Path, cache: Path) -> str:
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        main = Path(scratch, UNIT_FILE)
        main.write_text("".join(f'#include "{source}"  // NOLINT\n' for source in unit.sources))
        inputs = included_files(unit, main)
        key = fingerprint(unit, inputs, build)
        if (cache / key).exists():
            return (cache / key).read_text()

        start = time.monotonic()
        report = run_clang_tidy(unit, main)
        print(f"clang-tidy: {unit.name}, {time.monotonic() - start:.0f} s", file=sys.stderr)
        if inputs and fingerprint(unit, inputs, build) == key:  # nothing was edited meanwhile
            Path(scratch, key).write_text(report)
            Path(scratch, key).replace(cache / key)
        return report


def distinct_findings(reports: list[str]) -> list[str]:
    """Each finding with its notes, once, though every unit that includes a header repeats it."""
    findings = [text for report in reports for text in FINDING_START.split(report) if text]
    return list({text.partition("\n")[0]: text for text in findings}.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="lint only targets with files here")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a configured build")
    parser.add_argument("--cache", type=Path, required=True, help="where results are kept")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    folders = [folder.resolve() for folder in args.folders] or [ROOT]
    if absent := [str(folder) for folder in folders if not folder.exists()]:
        parser.error(f"no such folder: {', '.join(absent)}")

    build = args.build.resolve()
    units = [
        unit
        for unit in read_units(build)
        if any(source.is_relative_to(folder) for source in unit.sources for folder in folders)
    ]
    args.cache.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        reports = list(pool.map(partial(lint, build=build, cache=args.cache), units))

    findings = distinct_findings(reports) + sources_outside(units, folders)
    print(*findings, f"clang-tidy: {len(findings)} findings in {len(units)} units", sep="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
