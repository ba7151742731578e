"""Whole models: eager's gradients, graphs that the server can resize, and what a graph declares."""

import json
import os
import subprocess
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers as hf
import zoo
from capture_checks import Probe, assert_matches_eager, of_kind, tensors_of, warnings_about
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional as f
from torch.utils.checkpoint import checkpoint

import shardplan
from shardplan.torch.capture import capture, export, register_rule
from shardplan.torch.executor.kernels.local_operator import attributes_of


@pytest.fixture(scope="module")
def client(server):
    with shardplan.Client(server) as connected:
        yield connected


def whisper():
    sizes = {"vocab_size": zoo.VOCABULARY, "d_model": 12, "num_mel_bins": 5}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 20}
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 1)
    config = hf.WhisperConfig(**sizes, **tokens, max_source_positions=7, decoder_start_token_id=2)
    model = zoo.seeded(hf.WhisperForConditionalGeneration, config)
    return model, {"input_features": torch.randn(6, 5, 14), "labels": zoo.text(6)["labels"]}


def classifier():
    """It reads each row's last token, as logits[arange(batch), last]."""
    config = hf.LlamaConfig(**zoo.DECODER | {"num_hidden_layers": 1}, pad_token_id=0)
    model, inputs = zoo.seeded(hf.LlamaForSequenceClassification, config), zoo.text(6)
    inputs["input_ids"] *= inputs["attention_mask"]
    return model, inputs | {"labels": torch.randint(2, (6,))}


def packed():
    model, inputs = zoo.llama(6, num_hidden_layers=1)
    positions = torch.arange(zoo.SEQUENCE) % torch.arange(3, 9)[:, None]
    return model, inputs | {"position_ids": positions, "use_cache": False}


MODELS = zoo.MODELS | {builder.__name__: builder for builder in (whisper, classifier, packed)}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_matches_eager_and_can_be_micro_batched(name, client):
    model, inputs = MODELS[name]()
    warnings = warnings_about(client, assert_matches_eager(model, (), inputs))
    assert "no rule" not in warnings
    assert ("one micro-batch" in warnings) == (name == "resnet")  # which has batch norms


def test_meta_and_cpu_models_give_one_graph_and_are_left_as_they_were():
    model, inputs = zoo.t5(6)
    before = [(name, id(each)) for name, each in model.named_parameters()]
    real = capture(model, (), inputs)
    assert [(name, id(each)) for name, each in model.named_parameters()] == before
    with torch.device("meta"), torch.no_grad():
        reordered = {name: inputs[name].to("meta") for name in reversed(inputs)}
        weightless = type(model)(model.config)
        with FakeTensorMode():
            weightless = capture(weightless, (), reordered)
    assert weightless.graph.SerializeToString() == real.graph.SerializeToString()
    torch.testing.assert_close(weightless.constants, real.constants)


def test_the_batch_is_in_no_constant_and_a_long_window_needs_no_mask():
    with torch.device("meta"):
        sizes = zoo.DECODER | {"num_hidden_layers": 1, "sliding_window": 4096}
        model = hf.MistralForCausalLM(hf.MistralConfig(**sizes))
        tokens = torch.zeros(1000, 131072, dtype=torch.long)
    captured = capture(model, (), {"input_ids": tokens, "labels": tokens, "use_cache": False})
    (attention,) = of_kind(captured, "attention")
    assert len(attention.inputs) == 3
    assert attributes_of(attention)["causal"] and attributes_of(attention)["window"] == 4096
    assert max(constant.numel() for constant in captured.constants.values()) == 131072


QUERY, KEY = torch.arange(6)[:, None], torch.arange(6)
# A mask of the padding, and what attention should get: causal, the window and the mask's shape.
MASKS = {
    "everything": (lambda _: QUERY >= 0, False, None, None),
    "padding": (lambda kept: kept.expand(2, 1, 6, 6), False, None, [2, 1, 1, 6]),
    "causal padding": (lambda kept: kept & (KEY <= QUERY), True, None, [2, 1, 1, 6]),
    "triangle": (lambda _: torch.ones(6, 6, dtype=torch.bool).tril(), True, None, None),
    "additive": (lambda _: torch.full((6, 6), -torch.inf).triu(1), True, None, None),
    "window": (lambda _: (QUERY - KEY < 3) & ~(KEY > QUERY), True, 3, None),
    "wide window": (lambda _: (QUERY - KEY < 6) & (QUERY >= KEY), True, None, None),
    "one ahead": (lambda _: KEY <= QUERY + 1, False, None, [1, 1, 6, 6]),
    "window alone": (lambda _: KEY > QUERY - 2, False, None, [1, 1, 6, 6]),
    "prefix": (lambda _: (KEY <= QUERY) | (KEY < 2), False, None, [1, 1, 6, 6]),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_keeps_only_what_attributes_cannot_say(name):
    mask_of, causal, window, shape = MASKS[name]
    model = Probe(
        lambda x, kept: f.scaled_dot_product_attention(x, x, x, mask_of(kept)), (2, 3, 6, 4)
    )
    captured = assert_matches_eager(model, (torch.tensor([4, 6]).view(2, 1, 1, 1) > KEY,))
    (attention,) = of_kind(captured, "attention")
    attributes = attributes_of(attention)
    assert (attributes["causal"], attributes.get("window")) == (causal, window)
    masks = [list(tensors_of(captured)[name].shape) for name in attention.inputs[3:]]
    assert masks == ([shape] if shape else [])


def test_parameters_are_declared_by_name_tied_frozen_or_unused():
    model, inputs = zoo.llama(2, num_hidden_layers=1, tie_word_embeddings=True)
    model.model.norm.requires_grad_(False)
    model.spare = nn.Parameter(torch.ones(2))
    captured = capture(model, (), inputs, dtype=torch.bfloat16)
    tensors = tensors_of(captured)
    parameters = [name for name, tensor in tensors.items() if tensor.kind == "parameter"]
    assert parameters == [name for name, _ in model.named_parameters()]
    assert tensors["model.embed_tokens.weight"].aliases == ["lm_head.weight"]
    assert [name for name in parameters if tensors[name].frozen] == ["model.norm.weight"]
    assert {tensors[name].dtype for name in parameters} == {"bfloat16"}
    assert tensors["model.rotary_emb.inv_freq"].dtype == "float32"
    names = {operator.name for operator in captured.graph.operators}
    assert {"model.layers.0.mlp.up_proj", "model.layers.0.mlp.mul", "lm_head"} <= names


def test_turning_dropout_off_renames_nothing():
    model, inputs = zoo.gpt2(2, n_layer=1, resid_pdrop=0.1, attn_pdrop=0.2)
    training, evaluating = (capture(model.train(mode), (), inputs) for mode in (True, False))
    assert attributes_of(*of_kind(training, "attention"))["dropout"] == 0.2
    assert len(of_kind(training, "dropout")) == 2
    kept = [(each.name, each.kind) for each in training.graph.operators if each.kind != "dropout"]
    assert [(each.name, each.kind) for each in evaluating.graph.operators] == kept


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=0.3)

    def forward(self, batch, scales, *rest, power=2):
        loss = (self.norm(self.conv(batch["image"] / 255)).sum((0, 2, 3)) * scales) ** power
        return {"loss": loss.mean() + rest[0].mean(), "unused": loss.argmax().item()}


def image_arguments():
    return {"image": torch.randn(5, 3, 6, 6)}, torch.randn(4), torch.randn(7, 5, 2)


def test_a_batch_norm_lists_its_buffers_in_training_and_reads_them_in_evaluation():
    model = Images()
    (statistics,) = capture(model, image_arguments()).running_statistics.values()
    assert vars(statistics) == {
        "mean": "norm.running_mean",
        "variance": "norm.running_var",
        "count": "norm.num_batches_tracked",
        "momentum": 0.3,
    }
    model(*image_arguments())
    evaluating = assert_matches_eager(model.eval(), image_arguments())
    assert not evaluating.running_statistics and not of_kind(evaluating, "batch_norm")


def test_inputs_are_named_and_given_their_dimensions():
    def dims(**overrides):
        tensors = capture(Images(), image_arguments(), **overrides).graph.tensors
        return {
            each.name: tuple(getattr(each, dim) if each.HasField(dim) else None for dim in fields)
            for each in tensors
            if each.kind == "input"
        }

    fields = ("batch_dim", "sequence_dim")
    assert dims() == {"batch.image": (0, 2), "scales": (None, None), "rest_0": (None, None)}
    changed = dims(batch_dims={"rest_0": 1}, sequence_dims={"batch.image": None})
    assert changed == {"batch.image": (0, None), "scales": (None, None), "rest_0": (1, 0)}
    with pytest.raises(shardplan.BadInputError, match=r"names image; the inputs are batch\.image"):
        dims(batch_dims={"image": 0})


def test_later_arguments_must_be_like_the_example():
    batch, scales, rest = image_arguments()
    captured = capture(Images(), (batch, scales, rest), {"power": 3})
    assert captured.inputs_of((batch, rest, rest), {"power": 3})["scales"] is rest
    assert captured.result_of(scales).loss is captured.result_of(scales)["loss"] is scales
    with pytest.raises(shardplan.BadInputError, match="power is 2, but was captured as 3"):
        captured.inputs_of((batch, scales, rest), {"power": 2})
    with pytest.raises(shardplan.BadInputError, match=r"captured with .*rest_0"):
        captured.inputs_of((batch, scales), {"power": 3})
    with pytest.raises(shardplan.BadInputError, match="scales is None"):
        captured.inputs_of((batch, None, rest), {"power": 3})


@pytest.mark.parametrize("reentrant", [True, False])
def test_checkpointing_is_left_to_the_plan(reentrant):
    model, inputs = zoo.llama(2, num_hidden_layers=1)
    plain = capture(model, (), inputs).graph
    mlp = model.model.layers[0].mlp
    mlp.forward = partial(checkpoint, mlp.forward, use_reentrant=reentrant)
    with pytest.warns(UserWarning, match="plan decides what to recompute"):
        assert capture(model, (), inputs).graph == plain


@torch.library.custom_op("shardplan_tests::rounded_product", mutates_args=())
def rounded_product(x: torch.Tensor, gain: torch.Tensor, step: float) -> torch.Tensor:
    return (x * gain / step).round() * step


rounded_product.register_fake(lambda x, gain, step: torch.empty_like(x))
rounded_product.register_autograd(lambda _, gradient: (None, gradient.sum(0), None))


def test_a_custom_operator_keeps_its_backward_and_takes_a_rule(client):
    model = Probe(lambda gain, x: rounded_product(x, gain, 0.5), (3,))
    inputs = (torch.randn(4, 3),)
    assert "no rule" in warnings_about(client, capture(model, inputs))
    register_rule(rounded_product, "bh,h->bh")
    assert "no rule" not in warnings_about(client, assert_matches_eager(model, inputs))


def test_the_command_line_plans_an_exported_file(tmp_path):
    model, inputs = zoo.llama(4, num_hidden_layers=1)
    graph = export(model, (), inputs, output=tmp_path / "graph.json", precision="bf16")
    command = [Path(os.environ["SHARDPLAN_BIN"]) / "shardplan", "plan", tmp_path / "graph.json"]
    printed = subprocess.check_output([*command, "--cluster", "h100:1x2", "--json"], timeout=60)
    planned = {each["name"]: each for each in json.loads(printed)["graph"]["tensors"]}
    for name, _ in model.named_parameters():
        assert planned[name]["dtype"] == "bfloat16"
    assert graph.name == "LlamaForCausalLM"
