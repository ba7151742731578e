"""What the tests of commands on saved plans share."""

import os
import subprocess
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"
LLAMA = EXAMPLES / "llama-3-8b.json"
JOB = {"global_batch": 64, "seq_len": 4096}
PROGRAM = Path(os.environ["SHARDPLAN_BIN"], "shardplan")


def command(*arguments, folder=EXAMPLES, text=""):
    return subprocess.run(
        [PROGRAM, *map(str, arguments)], input=text, capture_output=True, text=True, cwd=folder
    )
