"""The README's PyTorch snippet, and the example script started as the README says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch
import zoo
from parity import assert_gradients, eager_step

ROOT = Path(__file__).parents[4]
SCRIPT = ROOT / "examples" / "train_llama.py"


def run_snippet(code):
    model, batch = zoo.llama()
    loss, gradients = eager_step(model, batch)
    before = model.lm_head.weight.detach().clone()
    names = {"torch": torch, "model": model, "batch": batch}
    exec(code, names)
    torch.testing.assert_close(names["loss"], loss, rtol=1e-5, atol=0)
    assert_gradients(names["model"], gradients)
    after = dict(names["model"].named_parameters())["lm_head.weight"].full_tensor()
    assert not torch.equal(after, before)


def test_the_snippet_in_the_readme_takes_the_step_of_the_unsharded_model(ranks):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    ranks.run(2, run_snippet, code)


def test_torchrun_trains_a_small_llama_with_falling_loss():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command = [*torchrun, "--local-addr", "127.0.0.1", "--nproc-per-node", "4", SCRIPT]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\d+\.\d+)", run.stdout)]
    print(run.stdout)
    assert losses[0] > 5 and losses[-1] < 3.5  # guessing among 256 bytes gives 5.5
