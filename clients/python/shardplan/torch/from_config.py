"""Captures any model of transformers from its config.json, with no weights and no GPU.

python -m shardplan.torch.from_config config.json --global-batch 64 --seq-len 4096 -o graph.json
shardplan plan graph.json --cluster h100:2x8
"""

import argparse
import io
import json
import math
import sys
import warnings
from collections.abc import Iterable
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, get_args

import torch
import transformers
from transformers.models.auto import modeling_auto

from shardplan.errors import BadInputError
from shardplan.files import write_message
from shardplan.plan_request import Precision
from shardplan.torch.capture import export
from shardplan.v1.graph_pb2 import Graph, Tensor

OWN_CAPTURE = "build the model yourself and give it to shardplan.torch.export (docs/capture.md)"

# The heads whose loss needs only one input and labels. A config that names none gets the first
# that its family has.
LABEL_PER_TOKEN = (
    modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES,
)
LABEL_PER_SAMPLE = (
    modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES,
    modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES,
)


def read_config(path: Path) -> Any:
    """Reads only that file, and runs none of the code that a config may name."""
    try:
        fields = json.loads(path.read_bytes(), object_hook=number_or_object)
    except (OSError, TypeError, ValueError) as error:
        raise BadInputError(f"cannot be read: {error}") from error
    family = fields.get("model_type") if isinstance(fields, dict) else None
    if not isinstance(family, str):
        raise BadInputError("a Hugging Face config needs a model_type")
    if family not in transformers.CONFIG_MAPPING:
        raise BadInputError(
            f"transformers {transformers.__version__} has no model_type {family!r}; {OWN_CAPTURE}"
        )
    try:
        return transformers.CONFIG_MAPPING[family].from_dict(fields)
    except Exception as error:  # each family validates in its own way
        raise BadInputError(f"transformers refuses it: {error}") from error


def number_or_object(fields: dict[str, Any]) -> Any:
    """transformers saves an infinity as {"__float__": "Infinity"}."""
    return float(fields["__float__"]) if fields.keys() == {"__float__"} else fields


def head_of(config: Any) -> tuple[str, bool]:
    """The name of the model's class, and whether it has a label for each token."""
    heads = [
        (entry if isinstance(entry, str) else entry[0], names in LABEL_PER_TOKEN)
        for names in LABEL_PER_TOKEN + LABEL_PER_SAMPLE
        if (entry := names.get(config.model_type))
    ]
    if not heads:
        raise BadInputError(f"{config.model_type} has no head with a plain loss; {OWN_CAPTURE}")
    named = (config.architectures or [None])[0]
    head = next((head for head in heads if head[0] == named), heads[0])
    if named not in (None, head[0]):
        warn(f"{named!r} is captured as {head[0]}")
    return head


def empty_model(config: Any, name: str) -> Any:
    for part in (config, config.get_text_config()):
        part.use_cache = False
    try:
        with torch.device("meta"):
            return getattr(transformers, name)(config).train()
    except Exception as error:  # such as sizes that do not divide, or a missing package
        raise BadInputError(f"transformers cannot build {name} from it: {error}") from error


def example_batch(
    model: Any, per_token: bool, batch: int, sequence: int | None
) -> dict[str, torch.Tensor]:
    config, name = model.config, model.main_input_name
    if per_token or name == "input_ids":
        if sequence is None:
            raise BadInputError("give the tokens per sample with --seq-len")
    elif sequence is not None:
        raise BadInputError(f"{type(model).__name__} reads no tokens; leave out --seq-len")
    tokens = torch.empty(batch, sequence or 1, dtype=torch.long, device="meta")
    labels = tokens if per_token else tokens[:, 0]
    if name == "input_ids":
        return {name: tokens, "labels": labels}
    if name == "pixel_values" and hasattr(config, "image_size"):
        size = config.image_size
        shape = [config.num_channels, *([size, size] if isinstance(size, int) else size)]
        return {name: torch.empty(batch, *shape, device="meta"), "labels": labels}
    raise BadInputError(f"the config does not give the shape of {name}; {OWN_CAPTURE}")


def quiet_export(model: Any, batch: dict[str, torch.Tensor], precision: Precision) -> Graph:
    """Keeps our own warnings. PyTorch prints its whole graph when a trace fails."""
    with warnings.catch_warnings(record=True) as caught, redirect_stderr(io.StringIO()):
        warnings.simplefilter("always")
        graph = export(model, (), batch, precision=precision)
    for text in dict.fromkeys(str(warning.message) for warning in caught):
        if text.startswith("shardplan: "):
            warn(text.removeprefix("shardplan: "))
    return graph


def freeze_idle(graph: Graph) -> None:
    """PyTorch keeps no gradient and no optimizer state for a parameter that nothing reads."""
    read = {name for operator in graph.operators for name in operator.inputs}
    idle = [t for t in graph.tensors if t.kind == "parameter" and t.name not in read]
    for tensor in idle:
        tensor.frozen = True
    if idle:
        modules = dict.fromkeys(".".join(tensor.name.split(".")[:2]) for tensor in idle)
        warn(
            f"the loss does not read {parameters_in(idle):,} parameters, in {', '.join(modules)}; "
            "they are planned as frozen weights that never run"
        )


def parameters_in(tensors: Iterable[Tensor]) -> int:
    return sum(math.prod(tensor.shape) for tensor in tensors if tensor.kind == "parameter")


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m shardplan.torch.from_config",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("config", type=Path, help="a config.json, or the folder that holds it")
    parser.add_argument("--global-batch", type=positive, required=True, help="samples per step")
    parser.add_argument("--seq-len", type=positive, help="tokens per sample")
    parser.add_argument("--precision", choices=get_args(Precision), default="bf16")
    parser.add_argument("-o", "--output", type=Path, required=True, help="the graph file to write")
    options = parser.parse_args(arguments)
    source = options.config / "config.json" if options.config.is_dir() else options.config
    try:
        if options.output.resolve() == source.resolve():
            raise BadInputError("-o would overwrite it; name another file")
        config = read_config(source)
        name, per_token = head_of(config)
        model = empty_model(config, name)
        batch = example_batch(model, per_token, options.global_batch, options.seq_len)
        graph = quiet_export(model, batch, options.precision)
        freeze_idle(graph)
        write_message(graph, options.output)
    except (BadInputError, OSError) as error:
        print(f"error: {source}: {error}", file=sys.stderr)
        return 2
    print(f"{options.output}: {name}, {parameters_in(graph.tensors):,} parameters")
    return 0


if __name__ == "__main__":
    sys.exit(main())
