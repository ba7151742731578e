"""Plans from the built program, as files."""

import json
import os
import subprocess
from pathlib import Path

import pytest

SMALL_LLAMA = {
    "model_type": "llama",
    "num_hidden_layers": 4,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 256,
}


class Planner:
    """Runs shardplan in one folder, by default on a small Llama and eight devices."""

    def __init__(self, folder: Path):
        self.folder = folder
        (folder / "config.json").write_text(json.dumps(SMALL_LLAMA))

    def run(self, *arguments) -> str:
        program = Path(os.environ["SHARDPLAN_BIN"], "shardplan")
        done = subprocess.run(
            [program, *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def plan(self, flags: str, model="config.json --seq-len 16 --global-batch 16") -> dict:
        """Also saves it, for export."""
        self.run(*f"plan {model} --cluster h100:1x8 {flags} -o plan.json".split())
        return json.loads((self.folder / "plan.json").read_text())

    def export(self, name: str, *flags) -> str:
        self.run("export", "plan.json", "--to", "mindspore", "-o", name, *flags)
        return str(self.folder / name)


@pytest.fixture
def planner(tmp_path):
    return Planner(tmp_path)
