"""From a config.json to a plan, beside transformers' own models."""

import json
import math
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers as hf
from zoo import ENCODER

import shardplan
from shardplan.torch.from_config import main

FAMILIES = [
    *("gpt2", "gpt_neox", "mpt", "llama", "mistral", "qwen2", "qwen3", "gemma2", "phi3"),
    *("mixtral", "qwen3_moe", "gpt_oss", "deepseek_v2", "deepseek_v3"),
]
TEXT = ENCODER | {"vocab_size": 102, "num_key_value_heads": 2, "pad_token_id": 0}
VISION = ENCODER | {"image_size": 8, "patch_size": 4}
BART = {"vocab_size": 102, "d_model": 32, "encoder_layers": 1, "decoder_layers": 1}
MAMBA = {"vocab_size": 102, "hidden_size": 16, "num_hidden_layers": 1, "num_heads": 4}
MAMBA |= {"head_dim": 8, "state_size": 4, "n_groups": 1, "chunk_size": 8}
OTHERS = {
    "Olmo2ForCausalLM": lambda: hf.Olmo2Config(**TEXT),
    "OlmoeForCausalLM": lambda: hf.OlmoeConfig(**TEXT, num_experts=4, num_experts_per_tok=2),
    "RobertaForMaskedLM": lambda: hf.RobertaConfig(**TEXT),
    "RobertaForSequenceClassification": lambda: hf.RobertaConfig(**TEXT, num_labels=3),
    "BartForConditionalGeneration": lambda: hf.BartConfig(**BART),
    "DeiTForImageClassification": lambda: hf.DeiTConfig(**VISION),
    # Its file holds an infinity, in transformers' own notation.
    "Mamba2ForCausalLM": lambda: hf.Mamba2Config(**MAMBA),
}
SIZES = ["--global-batch", "12", "--seq-len", "16"]


@pytest.fixture
def client(server):
    with shardplan.Client(server) as connected:
        yield connected


def saved(config, name, folder):
    config.architectures = [name]
    config.save_pretrained(folder)
    return folder


def shapes_in(model):
    return sorted(list(parameter.shape) for parameter in model.parameters())


def shapes_planned(plan):
    return sorted(list(t.shape) for t in plan.graph.tensors if t.kind == "parameter")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_read_whole_as_transformers_saves_it(client, tmp_path, family):
    chosen = {"num_experts_per_tok": 6} if family == "deepseek_v2" else {}
    config = hf.AutoConfig.for_model(family, num_hidden_layers=4, **chosen)
    config.save_pretrained(tmp_path)
    plan = client.estimate(tmp_path, "h100:1x1", global_batch=1, seq_len=16)
    with torch.device("meta"):
        assert shapes_planned(plan) == shapes_in(hf.AutoModelForCausalLM.from_config(config))
    unread = ['the model is planned without the config\'s "num_nextn_predict_layers"']
    assert plan.warnings == (unread if family == "deepseek_v3" else [])


@pytest.mark.parametrize("name", OTHERS)
def test_another_family_is_captured_whole_and_planned(client, tmp_path, capsys, name):
    config, graph = OTHERS[name](), tmp_path / "graph.json"
    sizes = SIZES[:2] if "Image" in name else SIZES
    assert main([str(saved(config, name, tmp_path)), *sizes, "-o", str(graph)]) == 0
    assert "warning" not in capsys.readouterr().err
    plan = client.plan(graph, "h100:1x6")
    assert shapes_planned(plan) == shapes_in(getattr(hf, name)(config))
    assert plan.job.global_batch == 12
    assert client.verify(plan).valid


def test_a_multimodal_model_is_captured_on_text_and_says_so(client, tmp_path, capsys):
    config = hf.Gemma3Config(text_config=TEXT | {"head_dim": 6}, vision_config=VISION)
    folder, graph = saved(config, "Gemma3Model", tmp_path), tmp_path / "graph.json"
    assert main([str(folder), *SIZES, "-o", str(graph)]) == 0
    warnings = capsys.readouterr().err
    assert "'Gemma3Model' is captured as Gemma3ForConditionalGeneration" in warnings
    assert "model.vision_tower" in warnings
    whole = sum(map(math.prod, shapes_in(hf.Gemma3ForConditionalGeneration(config))))
    plan = client.estimate(graph, "h100:1x2", zero=2)
    assert plan.parameter_count == whole and plan.classic and plan.degrees.zero == 2


def test_a_model_with_its_own_backward_is_priced_and_says_so(client, tmp_path, capsys):
    config, graph = hf.BloomConfig(vocab_size=102, hidden_size=32), tmp_path / "graph.json"
    assert main([str(saved(config, "BloomForCausalLM", tmp_path)), *SIZES, "-o", str(graph)]) == 0
    [warning] = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: the autograd.Function GeLUFunction is priced as")
    assert shapes_planned(client.plan(graph, "h100:1x2")) == shapes_in(hf.BloomForCausalLM(config))


def test_a_failed_trace_gives_one_line(tmp_path, capsys):
    config = hf.LongformerConfig(**ENCODER, vocab_size=102, attention_window=4)
    folder = saved(config, "LongformerForMaskedLM", tmp_path)
    assert main([str(folder), *SIZES, "-o", str(tmp_path / "graph.json")]) == 2
    [error] = capsys.readouterr().err.splitlines()
    assert "depends on a tensor's values" in error


def test_the_command_in_the_refusal_leads_to_a_plan(programs, tmp_path):
    saved(OTHERS["Olmo2ForCausalLM"](), "Olmo2ForCausalLM", tmp_path)
    path = f"{Path(sys.executable).parent}:{programs}:{os.environ['PATH']}"

    def run(command):
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "timeout": 300}
        return subprocess.run(shlex.split(command), capture_output=True, text=True, **options)

    refusal = run("shardplan plan config.json --cluster h100:1x2 --global-batch 8")
    assert refusal.returncode == 2
    advice = refusal.stderr.splitlines()[-1].replace("CONFIG", "config.json")
    assert run(re.sub(r"\bN\b", "8", advice)).returncode == 0
    assert "Olmo2ForCausalLM" in run("shardplan plan graph.json --cluster h100:1x2").stdout


@pytest.mark.parametrize(
    ("fields", "flags", "cause"),
    [
        ("{", SIZES, "cannot be read"),
        ([], SIZES, "needs a model_type"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "a.B"}}, SIZES, "no model_type 'mine'"),
        ({"model_type": "olmo2", "hidden_size": "wide"}, SIZES, "hidden_size"),
        ({"model_type": "roberta", "hidden_size": 7}, SIZES, "cannot build RobertaForMaskedLM"),
        ({"model_type": "whisper"}, SIZES, "the shape of input_features"),
        ({"model_type": "sam"}, SIZES, "no head with a plain loss"),
        ({"model_type": "olmo2", **TEXT}, SIZES[:2], "with --seq-len"),
        ({"model_type": "deit", **VISION}, SIZES, "leave out --seq-len"),
        ({"model_type": "olmo2", **TEXT}, [*SIZES, "-o", "config.json"], "would overwrite"),
    ],
)
def test_what_cannot_be_captured_is_refused(tmp_path, monkeypatch, capsys, fields, flags, cause):
    monkeypatch.chdir(tmp_path)
    text = fields if isinstance(fields, str) else json.dumps(fields)
    Path("config.json").write_text(text)
    assert main(["config.json", "-o", "graph.json", *flags]) == 2
    assert cause in capsys.readouterr().err
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"config.json": text}
