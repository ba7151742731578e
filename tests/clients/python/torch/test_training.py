"""What a training script does around the step."""

import copy
import json
import subprocess

import pytest
import torch
import torch.distributed as dist
import zoo
from parity import assert_gradients, eager_step, parallelized
from torch import nn

import shardplan.torch
from shardplan import BadInputError, NoSolutionError, ShardplanError


def batch_at(step):
    torch.manual_seed(step % 3)
    return zoo.text(6, padded=False)


def train(model, optimizer, steps):
    history = []
    for step in steps:
        loss = model(**batch_at(step)).loss
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        optimizer.zero_grad()
        history.append(
            (loss.item(), float(norm.full_tensor() if hasattr(norm, "full_tensor") else norm))
        )
    return history


def adamw(model):
    return torch.optim.AdamW(model.parameters(), lr=3e-3, eps=1e-6)


def train_and_save(path):
    model = parallelized(zoo.gpt2()[0], batch_at(0), dp=2, tp=2, zero=3, micro_batch=2)
    optimizer = adamw(model)
    history = train(model, optimizer, range(20))
    shardplan.torch.save(model, optimizer, path)
    return history


def resume(path):
    with torch.device("meta"):
        empty, _ = zoo.gpt2()
    model = parallelized(empty, batch_at(0), dp=3, zero=1)
    optimizer = adamw(model)
    shardplan.torch.load(model, optimizer, path)
    assert model.steps_taken == 20, model.steps_taken
    return train(model, optimizer, range(20, 25))


def test_twenty_steps_then_resuming_under_another_plan(ranks, tmp_path):
    history = ranks.run(4, train_and_save, tmp_path)[0] + ranks.run(3, resume, tmp_path)[0]
    eager, _ = zoo.gpt2()
    expected = train(eager, adamw(eager), range(25))
    torch.testing.assert_close(torch.tensor(history), torch.tensor(expected), rtol=1e-3, atol=0)
    assert history[-1][0] < 0.9 * history[0][0]
    assert history[0][1] > 0.5, "the gradients were never clipped"


def accumulate_own_parts():
    model, batch = zoo.llama(batch=7)
    _, expected = eager_step(model, batch)
    parallel = parallelized(model, batch, dp=3, micro_batch=2, zero=2)
    own = {name: tensor[parallel.batch_part] for name, tensor in batch.items()}
    parallel.train_step(**own)
    (parallel(**batch).loss * 0.5).backward()
    parallel.train_step(**batch)
    assert_gradients(parallel, {name: 2.5 * gradient for name, gradient in expected.items()})
    with pytest.raises(BadInputError, match="does not divide among 3 ranks"):
        _ = parallel.data_parallel
    return list(parallel.batch_part)


def test_ranks_may_pass_their_own_parts_and_gradients_accumulate(ranks):
    assert ranks.run(3, accumulate_own_parts) == [[0, 1, 2], [3, 4], [5, 6]]


def evaluate(name, options, **changes):
    model, batch = zoo.MODELS[name](batch=4, **changes)
    parallel = parallelized(model, batch, **options)
    model(**batch)
    parallel.train_step(**batch)
    parallel.zero_grad()
    for key, buffer in parallel.named_buffers():
        whole = buffer.full_tensor() if hasattr(buffer, "full_tensor") else buffer
        torch.testing.assert_close(whole, model.get_buffer(key))
    with torch.no_grad():
        loss = parallel.eval()(**batch).loss
        torch.testing.assert_close(loss, model.eval()(**batch).loss)
        assert abs(parallel.train()(**batch).loss - loss) > 1e-4, "training is as evaluation"
    assert all(parameter.grad is None for parameter in parallel.parameters())


def test_evaluation_turns_dropout_off(ranks):
    dropout = {"attn_pdrop": 0.5, "resid_pdrop": 0.5}
    ranks.run(2, evaluate, "gpt2", {"dp": 2, "zero": 3, "micro_batch": 1}, **dropout)


@pytest.mark.parametrize("options", [{"dp": 2, "recompute": "full"}, {"tp": 2}])
def test_batch_norm_keeps_and_uses_its_running_averages(ranks, options):
    ranks.run(2, evaluate, "resnet", options)


class Dropped(nn.Module):
    """If x is the identity, the gradient of `kept` shows each sample's mask."""

    def __init__(self):
        super().__init__()
        self.kept = nn.Parameter(torch.ones(4, 256))

    def forward(self, x):
        return nn.functional.dropout(x @ self.kept, 0.5).sum()


def dropout_masks(options):
    torch.manual_seed(dist.get_rank())  # only rank 0's seed may matter
    x = torch.eye(4)
    model = shardplan.torch.parallelize(Dropped(), (x,), cluster="cpu:1x4", **options)
    before = torch.get_rng_state()
    steps = []
    for _ in range(2):
        loss = model.train_step(x)
        gradient = model.kept.grad.full_tensor()
        assert loss == gradient.sum(), "forward and backward had different masks"
        steps.append(gradient > 0)
        model.zero_grad()
    assert torch.equal(before, torch.get_rng_state()), "the global generator has moved"
    return torch.cat(steps)


@pytest.mark.parametrize(
    "options",
    [
        {"dp": 4},
        {"dp": 2, "micro_batch": 1, "recompute": "full", "pins": {"*dropout": "dp,tp"}},
        {"dp": 2, "zero": 0, "pins": {"*dropout": "dp,_", "kept": "_,_"}},
    ],
)
def test_dropout_agrees_on_replicas_and_differs_on_shards(ranks, options):
    masks = ranks.run(4, dropout_masks, options)
    assert all(torch.equal(mask, masks[0]) for mask in masks)
    halves = masks[0].view(-1, 128)
    assert len(halves.unique(dim=0)) == len(halves)
    assert 0.4 < halves.float().mean() < 0.6


def train_by_saved_plan(path, name):
    model, batch = zoo.MODELS[name](batch=4)
    parallel = parallelized(model, batch, plan=path)
    parallel.train_step(**batch)
    assert_gradients(parallel, eager_step(model, batch)[1])
    return parallel.plan.fingerprint, parallel.plan.degrees.tp, parallel.plan.degrees.zero


def reuse_a_plan_with_hooks():
    x = torch.ones(4, 3)
    plan = shardplan.torch.parallelize(Regression(), (x,), precision="bf16", sample=3).plan
    model = shardplan.torch.parallelize(Regression(), (x,), plan=plan)
    assert model.plan == plan
    model.layers[2].bias.register_hook(torch.zeros_like)
    model.train_step(x)
    assert not model.layers[2].bias.grad.full_tensor().any(), "the hook did not run"


def test_a_plan_brings_its_precision_and_gradient_hooks_run(ranks):
    ranks.run(2, reuse_a_plan_with_hooks)


def refuse_another_model(path):
    with pytest.raises(BadInputError, match="the plan is for another model"):
        shardplan.torch.parallelize(Regression(), (torch.ones(4, 3),), plan=path)


def command_line_plan(programs, path, *arguments):
    command = [programs / "shardplan", *arguments, "--cluster", "cpu:1x4", "-o", path]
    subprocess.run(command, check=True, capture_output=True)
    return json.loads(path.read_text())


def test_a_plan_of_an_exported_graph_runs_as_it_is(ranks, programs, tmp_path):
    model, batch = zoo.bert(batch=4)
    shardplan.torch.export(model, (), batch, output=tmp_path / "graph.json")
    path = tmp_path / "plan.json"
    saved = command_line_plan(programs, path, "plan", tmp_path / "graph.json", "--sample", "5")
    assert ranks.run(4, train_by_saved_plan, path, "bert")[0][0] == saved["fingerprint"]
    ranks.run(2, refuse_another_model, path)


@pytest.mark.parametrize("command", ["plan", "estimate"])
def test_a_plan_from_a_config_gives_its_degrees(ranks, programs, tmp_path, command):
    zoo.llama()[0].config.save_pretrained(tmp_path)
    flags = ["--global-batch", "4", "--seq-len", str(zoo.SEQUENCE), "--tp", "2", "--zero", "3"]
    command_line_plan(programs, tmp_path / "plan.json", command, tmp_path, *flags, "--pp", "1")
    assert ranks.run(4, train_by_saved_plan, tmp_path / "plan.json", "llama")[0][1:] == (2, 3)


def degrees_of_saved_plan(path):
    model, batch = zoo.mixtral(batch=8, num_hidden_layers=4)
    degrees = parallelized(model, batch, plan=path).plan.degrees
    return degrees.pp, degrees.virtual_stages, degrees.ep


def test_a_plan_from_a_config_gives_its_stages_and_experts(ranks, programs, tmp_path):
    zoo.mixtral(num_hidden_layers=4)[0].config.save_pretrained(tmp_path)
    flags = ["--global-batch", "8", "--seq-len", str(zoo.SEQUENCE), "--ep", "2"]
    flags += ["--pp", "2", "--virtual-stages", "2"]
    command_line_plan(programs, tmp_path / "plan.json", "plan", tmp_path, *flags)
    assert ranks.run(4, degrees_of_saved_plan, tmp_path / "plan.json")[0] == (2, 2, 2)


class Regression(nn.Module):
    def __init__(self, width=6):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(3, width), nn.Tanh(), nn.Linear(width, 1))

    def forward(self, x):
        return self.layers(x).square().mean()


def refusals():
    x = torch.randn(4, 3)
    rank = dist.get_rank()

    def refused(message, model=None, error=BadInputError, **options):
        with pytest.raises(error, match=message):
            shardplan.torch.parallelize(model or Regression(), (x,), **options)

    refused("disagree on the model's graph", Regression(6 + rank))
    refused("disagree on the model's weights", seeded_apart())
    refused("is for 4 devices, but the job has 2 ranks", cluster="cpu:1x4")
    refused("dp.* 3 .*does not divide", dp=3)
    refused("nothing fits", error=NoSolutionError, memory_limit=16)
    refused("did you mean 'bf16'", precision="bf61")
    refused("did you mean 'cluster'", error=TypeError, clustr="cpu:1x2")
    refused("loss scaling", precision="fp16" if rank else "bf16")
    refused("torch.compile", compile=True)
    refused("global_batch is the example's", global_batch=8)

    model = shardplan.torch.parallelize(Regression(), (x,), dp=2)
    refused("plan= has decided everything", plan=model.plan, zero=1)
    refused("sharded already", model)
    with pytest.raises(
        BadInputError, match=r"x has the shape \[3, 3\], but the plan is for \[4, 3\]"
    ):
        model.train_step(x[:3])
    with pytest.raises(BadInputError, match="autocast"), torch.autocast("cpu"):
        model.train_step(x)
    with pytest.raises(BadInputError, match=r"torch\.compile"):
        torch.compile(model, backend="eager")(x)
    assert model.data_parallel == (2, rank)
    assert model.train_step(x) > 0
    with pytest.raises(ShardplanError, match=r"x has the shape \[4, 2\]"):
        model.train_step(x[:, : 3 - rank])
    dist.barrier()  # the default group is still open

    shared = shardplan.torch.parallelize(Regression(), (x,), dp=1)
    with pytest.raises(ShardplanError, match="given different data"):
        shared.train_step(x + rank)


def seeded_apart():
    model = Regression()
    model.layers[0].bias.data += dist.get_rank()
    return model


def test_a_mistake_on_any_rank_is_an_error_on_all(ranks):
    ranks.run(2, refusals)


class Impatient(Regression):
    def forward(self, x):
        return super().forward(x if self.training else 2 * x)


class Rescaled(Regression):
    def forward(self, x):
        return super().forward(x * torch.tensor([1.0, 2.0, 3.0 + self.training]))


class AlwaysDropping(Regression):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x))


class Annealed(Regression):
    def __init__(self):
        super().__init__()
        self.weight = 2.0

    def forward(self, x):
        return super().forward(x) * self.weight


class Decaying(Annealed):
    def forward(self, x):
        self.weight /= 2
        return super().forward(x)


def change_modes():
    x = torch.randn(4, 3)
    with pytest.raises(BadInputError, match=r"eval\(\) does more"):
        shardplan.torch.parallelize(Impatient(), (x,)).eval()(x)
    dropping = nn.Sequential(nn.Dropout(), Regression()).eval()
    with pytest.raises(BadInputError, match=r"0\.training.* changed"):
        shardplan.torch.parallelize(dropping, (x,)).train()(x)
    for model in (Rescaled(), AlwaysDropping()):
        with pytest.raises(BadInputError, match=r"eval\(\) does more"):
            shardplan.torch.parallelize(model, (x,)).eval()(x)
    annealed = shardplan.torch.parallelize(Annealed(), (x,))
    annealed.weight = 0.5
    with pytest.raises(BadInputError, match="since weight changed"):
        annealed.train_step(x)
    with pytest.warns(UserWarning, match=r"forward changes the model\.weight"):
        shardplan.torch.parallelize(Decaying(), (x,))
    assert shardplan.torch.parallelize(Regression().bfloat16(), (x.bfloat16(),)).eval()(x) > 0
    assert shardplan.torch.parallelize(Regression().eval(), (x,)).train()(x) > 0


def test_a_mode_that_the_plan_does_not_cover_is_refused(ranks):
    ranks.run(1, change_modes)


@torch.library.custom_op("shardplan_tests::centred", mutates_args=())
def centred(x: torch.Tensor) -> torch.Tensor:
    return x - x.mean(0)


centred.register_fake(torch.empty_like)
centred.register_autograd(lambda _, gradient: gradient - gradient.mean(0))


class Centred(Regression):
    def forward(self, x):
        return centred(self.layers[0](x)).sin().square().mean()


def check_custom_operator():
    torch.manual_seed(1)
    model, x = Centred(), torch.randn(4, 3)
    before = copy.deepcopy(model.state_dict())
    shardplan.torch.register_rule(centred, "bh->bh whole=b")
    comparison = shardplan.torch.check(model, (x,), dp=2)
    assert max(comparison.gradient_errors.values()) < 1e-5, comparison
    torch.testing.assert_close(model.state_dict(), before)
    shardplan.torch.register_rule(centred, "bh->bh")  # wrong: a rank would centre its own samples
    with pytest.raises(ShardplanError, match="is off by"):
        shardplan.torch.check(model, (x,), dp=2)


def test_check_passes_a_right_rule_and_catches_a_wrong_one(ranks):
    ranks.run(2, check_custom_operator)
