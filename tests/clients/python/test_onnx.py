"""ONNX files that others wrote, and operators against the onnx package's reference evaluator."""

import json
import math
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import shardplan
from shardplan.plan_request import plan_request

CLI = Path(os.environ["SHARDPLAN_BIN"]) / "shardplan"
ROOT = Path(__file__).parents[3]


def run(*arguments, **options):
    return subprocess.run([CLI, *map(str, arguments)], capture_output=True, timeout=120, **options)


def kinds(plan):
    return Counter(op.kind for op in plan.graph.operators)


def parameters(plan):
    return {t.name: list(t.shape) for t in plan.graph.tensors if t.kind == "parameter"}


def check_sound(client, plan):
    assert not [warning for warning in plan.warnings if "has no loss" not in warning]
    verdict = client.verify(plan)
    assert not verdict.faults
    assert verdict.HasField("simulation")


def saved(tmp_path, model):
    if isinstance(model, str):
        model = onnx.parser.parse_model(model)
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def text_model(signature, nodes, opset=23, functions=""):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]>'
    return f"{header} test {signature} {{ {nodes} }} {functions}"


@pytest.fixture(scope="module")
def minilm():
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def test_the_example_in_the_docs_plans_minilm(minilm, tmp_path):
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)[1]
    (tmp_path / "model.onnx").symlink_to(minilm)
    path = f"{CLI.parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, timeout=120
    )
    assert done.returncode == 0
    assert json.loads((tmp_path / "plan.json").read_text())["stages"]


def test_minilm_is_fused_folded_and_split_by_heads(client, minilm):
    plan = client.plan(minilm, "h100:1x4", global_batch=24, seq_len=32, tp=2, micro_batch=3)
    check_sound(client, plan)
    assert {"attention", "layer_norm", "gelu", "linear"} <= kinds(plan).keys()
    assert not {"matmul", "softmax", "mean", "pointwise"} & kinds(plan).keys()
    assert max(block.repeats for stage in plan.stages for block in stage.blocks) >= 5
    assert parameters(plan)["encoder.layer.0.attention.self.query.weight"] == [384, 384]
    stored = onnx.load(minilm).graph.initializer
    floats = [t for t in stored if t.data_type == onnx.TensorProto.FLOAT]
    assert plan.parameter_count == sum(math.prod(t.dims) for t in floats)
    request = plan_request(minilm, "h100:1x4")
    assert request.ByteSize() < minilm.stat().st_size / 100


def exported(tmp_path, family, dynamo, opset=None, open_batch=True):
    """A small model of transformers as a file, and how many parameters it has."""
    import torch
    import transformers as hf

    class Logits(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x, mask=None):
            extra = {} if mask is None else {"attention_mask": mask, "use_cache": False}
            return self.model(x, **extra).logits

    torch.manual_seed(0)
    widths = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    inputs, names = (torch.randn(2 if open_batch else 1, 3, 32, 32),), ["x"]
    axes = {0: "batch"}
    if family == "resnet":
        config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
        model = hf.ResNetForImageClassification(config)
    elif family == "vit":
        config = hf.ViTConfig(**widths, num_hidden_layers=2, image_size=32, patch_size=8)
        model = hf.ViTForImageClassification(config)
    else:
        config = hf.LlamaConfig(**widths, vocab_size=64, num_hidden_layers=3, num_key_value_heads=2)
        model = hf.LlamaForCausalLM(config)
        if family == "bert":
            config = hf.BertConfig(**widths, vocab_size=64, num_hidden_layers=3)
            model = hf.BertForSequenceClassification(config)
        inputs = (torch.randint(0, 64, (2, 8)), torch.ones(2, 8, dtype=torch.int64))
        names, axes = ["x", "mask"], {0: "batch", 1: "tokens"}
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)  # the exporter would store equal ones once
    options = {"dynamic_axes": dict.fromkeys(names, axes)}
    if dynamo:
        options = {"dynamic_shapes": (axes,) * len(names)}
    path = tmp_path / "model.onnx"
    torch.onnx.export(
        Logits(model).eval(),
        inputs,
        path,
        input_names=names,
        dynamo=dynamo,
        opset_version=opset,
        verbose=False,
        **(options if open_batch else {}),
    )
    # The exporter folds a batch norm's weight into the convolution, whose bias it becomes.
    norms = [m for m in model.modules() if isinstance(m, torch.nn.BatchNorm2d)]
    return path, model.num_parameters() - sum(norm.num_features for norm in norms)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "dynamo", "opset", "expected"),
    [
        ("resnet", False, 13, {"conv", "max_pool", "linear"}),
        ("resnet", True, None, {"conv", "max_pool", "linear"}),
        ("vit", False, 14, {"attention", "layer_norm", "gelu"}),
        ("bert", False, 17, {"attention", "layer_norm", "gelu"}),
        ("llama", True, 18, {"attention", "rms_norm", "rotate", "silu"}),
        ("llama", True, 23, {"attention", "rms_norm", "rotate", "silu"}),
    ],
)
def test_an_export_of_pytorch(client, tmp_path, family, dynamo, opset, expected):
    path, parameter_count = exported(tmp_path, family, dynamo, opset)
    options = {"global_batch": 12, "micro_batch": 3, "tp": 2}
    if family in ("bert", "llama"):
        options["seq_len"] = 20
    plan = client.plan(path, "h100:1x4", **options)
    check_sound(client, plan)
    assert plan.parameter_count == parameter_count
    assert expected <= kinds(plan).keys()
    assert not {"matmul", "softmax"} & kinds(plan).keys()
    if "seq_len" in options:
        assert max(block.repeats for stage in plan.stages for block in stage.blocks) == 3
    if family == "llama":
        attention = next(op for op in plan.graph.operators if op.kind == "attention")
        shapes = {t.name: t.shape for t in plan.graph.tensors}
        assert [shapes[name][1] for name in attention.inputs[:3]] == [4, 2, 2]
        assert parameters(plan)["model.model.layers.0.mlp.up_proj.weight"] == [32, 48]
    if dynamo:
        path.with_suffix(".onnx.data").unlink()
        assert client.plan(path, "h100:1x4", **options).fingerprint == plan.fingerprint


@pytest.mark.filterwarnings("ignore")
def test_a_fixed_batch_of_one_is_resized(client, tmp_path):
    path, _ = exported(tmp_path, "resnet", dynamo=False, open_batch=False)
    plan = client.plan(path, "h100:1x4", global_batch=32, dp=4)
    assert any("batch is fixed at 1" in warning for warning in plan.warnings)
    assert not client.verify(plan).faults


def ints(name, *values):
    return f"{name} = Constant <value_ints = {list(values)}> ()"


def ones(name, *shape):
    fill = "<value = float[1] {1}>"
    return f"{ints(name + '_shape', *shape)} {name} = ConstantOfShape {fill} ({name}_shape)"


# Each makes y of x, which is [batch, 6, 9, 8].
OPERATORS = {
    "ceil_pool": "y = MaxPool <kernel_shape=[2,3], strides=[2,2], ceil_mode=1> (x)",
    "same_pool": 'y = AveragePool <kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER"> (x)',
    "conv": ones("w", 4, 3, 3, 2) + "y = Conv <group=2, dilations=[2,1], pads=[1,0,2,1]> (x, w)",
    "deconv": ones("w", 6, 2, 3, 3) + "y = ConvTranspose <strides=[2,3], pads=[1,0,1,1]> (x, w)",
    "uneven_split": "a, b, y = Split <axis=3, num_outputs=3> (x)",
    "slice": ints("s", -2, 1)
    + ints("e", -100, 2**63 - 1)
    + ints("a", 2, -1)
    + ints("t", -2, 3)
    + "y = Slice (x, s, e, a, t)",
    "crop": ints("p", 0, 0, -1, 2, 0, 1, 0, -3) + "y = Pad (x, p)",
    "resize": "s = Constant <value_floats=[1.0,1.0,2.0,1.5]> () y = Resize (x, , s)",
    "tile": ints("r", 1, 2, 1, 3) + "y = Tile (x, r)",
    "einsum": 'y = Einsum <equation="...ij,...kj->...ki"> (x, x)',
    "vector": ones("v", 8) + "y = MatMul (x, v)",
    "norm": ints("a", -1, 1) + "y = ReduceL2 <keepdims=0> (x, a)",
    "layer_norm": ones("w", 9, 8) + "y = LayerNormalization <axis=2> (x, w, w)",
    "group_norm": ones("w", 6) + "y = InstanceNormalization (x, w, w)",
    "top_k": ints("k", 2) + "y, i = TopK <axis=2> (x, k)",
    "token": "i = Constant <value_int=-1> () y = Gather <axis=2> (x, i)",
    "attention": ints("s", 0, 0, -1)
    + "q = Reshape (x, s) y = Attention <q_num_heads=4, kv_num_heads=4, is_causal=1> (q, q, q)",
    "shape_arithmetic": "s = Shape <start=1> (x) n = ReduceProd (s) b = Shape <end=1> (x)"
    + ints("two", 2)
    + "h = Div (n, two) t = Concat <axis=0> (b, two, h) y = Reshape (x, t)",
    "branch": "s = Shape <start=3> (x)"
    + ints("eight", 8)
    + """c = Equal (s, eight) y = If (c) <
        then_branch = t () => (a) { a = Flatten <axis=1> (x) },
        else_branch = e () => (b) { b = Relu (x) }>""",
    "function": "h = my.Turn (x) y = my.Turn <order=[0,2,1,3]> (h)",
}
TURN = """<domain: "my", opset_import: ["": 23]>
    Turn <order: ints = [0,1,3,2]> (a) => (b) { b = Transpose <perm: ints = @order> (a) }"""


@pytest.mark.parametrize("name", OPERATORS)
def test_shapes_are_those_of_the_reference_for_any_batch(client, tmp_path, name):
    nodes = f"{OPERATORS[name]} {ones('one', 1)} gain = Mul (scale, one) out = Mul (y, gain)"
    signature = "(float[batch,6,9,8] x) => (out) <float[1,1,1,1,1] scale = {2}>"
    model = onnx.parser.parse_model(text_model(signature, nodes, functions=TURN))
    model.graph.initializer[0].name = model.graph.node[-2].input[0] = "layer.scale"
    plan = client.plan(saved(tmp_path, model), "h100:1x2", global_batch=10, dp=1, micro_batch=5)
    check_sound(client, plan)
    if name == "crop":  # the evaluator does not crop
        dims = onnx.shape_inference.infer_shapes(model).graph.output[0].type.tensor_type.shape.dim
        expected = [dim.dim_value or 5 for dim in dims]
    else:
        if name == "function":  # nor does it know a function's defaults
            model.graph.node[0].attribute.append(helper.make_attribute("order", [0, 1, 3, 2]))
        x = np.ones((5, 6, 9, 8), np.float32)
        expected = list(ReferenceEvaluator(model).run(None, {"x": x})[0].shape)
    assert next(list(t.shape) for t in plan.graph.tensors if t.name == "out") == expected


def linear_model(inputs="float[batch,seq,height] x"):
    model = onnx.parser.parse_model(text_model(f"({inputs}) => (y)", "y = MatMul (x, w)"))
    model.graph.initializer.append(numpy_helper.from_array(np.full((16, 4), 7.5, np.float32), "w"))
    return model


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--seq-len 4 --dim height=16",
            '"batch" has no length; give global_batch (--global-batch)',
        ),
        (
            "--global-batch 8 --dim height=16",
            '"seq" has no length; give sequence_length (--seq-len)',
        ),
        ("--global-batch 8 --seq-len 4", '--dim "height=N"'),
        ("--global-batch 8 --seq-len 4 --dim hieght=16", 'did you mean "height"?'),
        ("--global-batch 8 --seq-len 4 --dim height", "--dim takes NAME=N"),
        ("--global-batch 8 --seq-len 4 --dim height=-1", "give 0 to"),
        ("--global-batch 8 --seq-len 4 --dim height=16 --dim height=16", "given twice"),
        ("--global-batch 8 --seq-len 4 --dim height=17", 'node "y" of type "MatMul"'),
    ],
)
def test_a_wrong_dimension_is_named(tmp_path, flags, message):
    done = run("plan", saved(tmp_path, linear_model()), "--cluster", "h100:1x2", *flags.split())
    assert done.returncode == 2
    assert message in done.stderr.decode()


@pytest.mark.parametrize(
    ("inputs", "shape"),
    [
        ("float[seq,N,16] x", [5, 8, 16]),
        ("float[T,batch,16] x", [5, 8, 16]),
        ("float time, float[4,5,16] x", [8, 5, 16]),
        ("float[1] time, float[4,5,16] x", [8, 5, 16]),
    ],
)
def test_the_batch_need_not_come_first(client, tmp_path, inputs, shape):
    options = {"global_batch": 8, "dp": 1, "micro_batch": 8}
    if "time" not in inputs:
        options["seq_len"] = 5
    plan = client.plan(saved(tmp_path, linear_model(inputs)), "h100:1x2", **options)
    check_sound(client, plan)
    assert next(list(t.shape) for t in plan.graph.tensors if t.name == "x") == shape


def test_weights_that_are_inputs_get_a_warning(client, tmp_path):
    model = text_model("(float[batch,16] x, float[16,4] w) => (y)", "y = MatMul (x, w)")
    plan = client.plan(saved(tmp_path, model), "h100:1x2", global_batch=8)
    assert any("has no weights" in warning for warning in plan.warnings)


def test_every_client_gets_one_plan_and_sends_no_weights(client, tmp_path):
    path = saved(tmp_path, linear_model())
    options = {"global_batch": 8, "seq_len": 4, "dims": {"height": 16}, "dp": 2}
    plan = client.estimate(path, "h100:1x2", **options)
    request = plan_request(path, "h100:1x2", **options)
    weights = np.full(2, 7.5, np.float32).tobytes()
    assert weights in path.read_bytes()
    assert weights not in request.SerializeToString()
    request.model.file.content = path.read_bytes()
    assert client._call("Estimate", request, type(plan)).fingerprint == plan.fingerprint
    flags = "--cluster h100:1x2 --global-batch 8 --seq-len 4 --dim height=16 --dp 2 --json"
    done = run("estimate", "-", *flags.split(), input=path.read_bytes())
    assert json.loads(done.stdout)["fingerprint"] == plan.fingerprint


def test_a_file_may_be_larger_than_a_message(client, tmp_path):
    model = linear_model("float[batch,16] x")
    weight = model.graph.initializer[0]
    weight.dims[1] = 17 << 18
    weight.raw_data = bytes(16 * weight.dims[1] * 4)
    path = saved(tmp_path, model)
    assert path.stat().st_size > 256 << 20
    plan = client.plan(path, "h100:1x2", global_batch=8)
    assert plan.parameter_count == 16 * weight.dims[1]
    assert run("plan", path, "--cluster", "h100:1x2", "--global-batch", 8).returncode == 0
    path.unlink()


def test_an_unknown_operator_is_replicated_if_the_file_has_its_shape(client, tmp_path):
    signature = "(float[batch,4] x) => (float[batch,4] y) <float[4] w = {1,2,3,4}>"
    path = saved(tmp_path, text_model(signature, "h = Mul (x, w) y = my.Mystery (h)"))
    plan = client.plan(path, "h100:1x2", global_batch=6)
    assert any('no rule for "my.Mystery"' in warning for warning in plan.warnings)
    assert not client.verify(plan).faults


def doubling_functions(levels):
    body = '<domain: "my", opset_import: ["my": 1]> F{} (a) => (b) {{ h = {f} (a) b = {f} (h) }}'
    return " ".join(
        body.format(level, f=f"my.F{level + 1}" if level < levels else "Identity")
        for level in range(levels + 1)
    )


@pytest.mark.parametrize(
    ("nodes", "functions", "message"),
    [
        ("h = Add (x, y) y = Relu (h)", "", "a cycle"),
        ("y = Relu (x) y = Relu (x)", "", "written twice"),
        ("h = my.Mystery (x) y = Relu (h)", "", "not supported"),
        ("y = Loop (x) <body = b (i, c) => (c) {}>", "", "no control flow"),
        ("s = Cast <to=7> (x) y = Reshape (x, s)", "", "depends on the data"),
        (ints("s", 2**40, 2**40, 1) + "y = Expand (x, s)", "", "over the limit"),
        ("y = my.F (x)", '<domain: "my"> F (a) => (b) { b = my.F (a) }', "nest past the limit"),
        ("y = my.F0 (x)", doubling_functions(28), "past the limit of 1000000 nodes"),
    ],
    ids=lambda value: value[:16],
)
def test_a_model_that_cannot_be_planned_is_refused(client, tmp_path, nodes, functions, message):
    path = saved(tmp_path, text_model("(float[2,4] x) => (y)", nodes, functions=functions))
    with pytest.raises(shardplan.BadInputError, match=message):
        client.plan(path, "h100:1x2")


def test_a_truncated_file_is_refused(client, tmp_path):
    path = saved(tmp_path, linear_model("float[2,16] x"))
    whole = path.read_bytes()
    last_opset = whole.rindex(b"my") - 4  # nothing needs it
    for length in range(0, last_opset, 7):
        path.write_bytes(whole[:length])
        with pytest.raises(shardplan.BadInputError, match=r"model\.onnx"):
            client.plan(path, "h100:1x2")
    path.write_bytes(whole[:100])
    done = run("plan", path, "--cluster", "h100:1x2")
    assert done.returncode == 2
    assert b"cut short" in done.stderr
