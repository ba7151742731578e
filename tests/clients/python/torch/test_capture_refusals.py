"""What cannot be captured faithfully is refused, by name and with the way out."""

import pytest
import torch
from capture_checks import Probe, assert_matches_eager
from torch import nn
from torch.nn import functional as f

from shardplan import BadInputError
from shardplan.torch.capture import capture, export, register_rule


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.round()

    @staticmethod
    def backward(context, gradient):
        return gradient


straight_through = StraightThrough.apply


class Block(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.weight = nn.Parameter(torch.ones(3))
        self.register_buffer("total", torch.zeros(3))
        self.calls = torch.zeros(3)

    def forward(self, x):
        return self.function(self, x)


def under_autocast(block, x):
    with torch.autocast("cpu"):
        return (x @ block.weight).sum()


def replaces_buffer(block, x):
    block.total = block.total + x.sum(0)
    return (x * block.weight).sum()


def clamps_unseen(block, x):
    y = x * block.weight
    with torch.no_grad():
        y.clamp_(0, 1)
    return y.sum()


def averages_unseen(block, x):
    with torch.no_grad():
        block.total[:2].lerp_(x.mean(0)[:2], 0.1)
    return (x * block.weight).sum()


def assigns_to_data(block, x):
    y = x * block.weight
    y.data = y.data.round()
    return y.sum()


def hooks_a_gradient(block, x):
    y = x * block.weight
    y.register_hook(torch.neg)
    return y.sum()


def writes_to_a_piece(block, x):
    y = x * block.weight
    y.chunk(2)[0].detach().zero_()
    return y.sum()


REFUSED = {
    "StraightThrough.*custom_op.*register_rule": lambda b, x: straight_through(x * b.weight).sum(),
    "autocast.*precision=.*in 0": under_autocast,
    r"control flow.*in 0, at .*refusals.py:\d+": lambda b, x: x.sum() if x.sum() > 0 else x.mean(),
    r"shape is read from.*in 0, at .*refusals.py:\d+": lambda b, x: (x * b.weight)[x > 0].sum(),
    "number or a shape": lambda b, x: b.weight.sum() * x.sum().item(),
    "writes to 0.total.*in 0": lambda b, x: (b.total[1:].add_(1).sum() * x * b.weight).sum(),
    "writes to 0.total": replaces_buffer,
    "writes to 0.total.*outside the model": averages_unseen,
    "writes to a tensor attribute": lambda b, x: (b.calls.add_(1) * x * b.weight).sum(),
    r"assigns to \.data": assigns_to_data,
    "register_hook": hooks_a_gradient,
    "writes to 0.weight": lambda b, x: (b.weight.data.mul_(2) * x).sum(),
    "writes to input": lambda b, x: (x.relu_() * b.weight).sum(),
    "written to under no_grad": clamps_unseen,
    "through a view made by chunk": writes_to_a_piece,
    "sparse=True": lambda b, x: f.embedding(x.long(), b.weight[:, None], sparse=True).sum(),
    "as_strided": lambda b, x: b.weight.as_strided((2, 2), (1, 1)).sum(),
    "is complex64": lambda b, x: torch.fft.rfft(x * b.weight).abs().sum(),
    "polar.*is complex64": lambda b, x: torch.polar(x, x * b.weight).abs().sum(),
    r"shape \[4, 3\], but a loss": lambda b, x: x * b.weight,
    "tuple with no loss.*labels=": lambda b, x: (x.sum(), x),
    "cannot trace the model.*in 0": lambda b, x: (x.t() @ b.weight).sum(),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_forward_pass_is_refused_and_the_model_left_as_it_was(message):
    model = nn.Sequential(Block(REFUSED[message]))
    before = model.state_dict(keep_vars=True)
    with pytest.raises(BadInputError, match=message):
        capture(model, (torch.randn(4, 3),))
    assert all(each is before[name] for name, each in model.state_dict(keep_vars=True).items())
    assert not model[0].calls.any() and not model[0].total.any()


def test_a_custom_function_that_no_gradient_passes_is_captured():
    model = Probe(lambda w, x: straight_through(x) * w + straight_through(w).detach(), (3,))
    assert_matches_eager(model, (torch.randn(4, 3),))


def test_a_custom_function_is_exported_as_its_forward_with_a_warning():
    x = torch.randn(4, 3)
    plain = export(Block(lambda b, x: (x * b.weight).round().sum()), (x,))
    with pytest.warns(UserWarning, match="StraightThrough is priced as"):
        custom = export(Block(lambda b, x: straight_through(x * b.weight).sum()), (x,))
    assert custom == plain


def test_the_surroundings_and_the_arguments_are_checked(tmp_path):
    model, x = Block(lambda block, x: (x * block.weight).sum()), torch.randn(4, 3)
    with torch.autocast("cpu"), pytest.raises(BadInputError, match=r"around the model.*precision="):
        capture(model, (x,))
    with pytest.raises(BadInputError, match="input x requires grad"):
        capture(model, (x.clone().requires_grad_(),))
    with pytest.raises(BadInputError, match="x is a ndarray"):
        capture(model, (x.numpy(),))
    with pytest.raises(BadInputError, match="give a tuple"):
        capture(model, x)
    with pytest.raises(BadInputError, match="precision is 'fp8'"):
        export(model, (x,), output=tmp_path / "graph.json", precision="fp8")
    with pytest.raises(BadInputError, match="not an operator"):
        register_rule(torch.sin, "a->a")


def test_a_compiled_module_is_refused():
    wrapped = nn.Sequential(torch.compile(nn.Linear(3, 1), backend="eager"))
    in_place = nn.Sequential(nn.Linear(3, 1))
    in_place[0].compile(backend="eager")
    for model in (wrapped, in_place):
        with pytest.raises(BadInputError, match=r"0 has been through torch\.compile"):
            capture(model, (torch.randn(4, 3),))
