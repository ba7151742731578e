"""torchtitan's own Trainer on Gloo: `python titan_on_cpu.py RANKS FOLDER...`.

Each folder has an export, planned.py, and gets a report from each rank. torchtitan expects an
accelerator, so three things stand in: the device, its memory monitor, and the attention kernel.
"""

import json
import os
import runpy
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from unittest.mock import MagicMock

import torch
import torch.distributed as dist
from torchtitan.tools import utils

# Other modules copy these two as they are imported.
utils.device_type, utils.device_module = "cpu", MagicMock()
utils.get_local_device = partial(torch.device, "cpu")

# ruff: noqa: E402
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.distributed.fsdp import FSDPModule
from torch.distributed.fsdp._fully_shard import _fsdp_param_group
from torch.nn.attention import flex_attention
from torchtitan import training_engine
from torchtitan.models.common.attention import FlexInnerAttention
from torchtitan.models.llama3 import build_model_config
from torchtitan.observability.metrics import MetricsProcessor
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel

STEPS = 2
WORDS = ["<s>", "</s>", *"abcdefg"]


def dense_attention(q, k, v, *, block_mask, scale, enable_gqa, **_):
    mask = flex_attention.create_mask(block_mask.mask_mod, 1, 1, q.size(2), k.size(2), "cpu")
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(q, k, v, mask, scale=scale, enable_gqa=enable_gqa), flex_attention.AuxOutput()


def write_assets():
    """Where the debug recipe looks for them."""
    tokenizer, data = Path("tests/assets/tokenizer"), Path("tests/assets/c4_test")
    tokenizer.mkdir(parents=True)
    data.mkdir()
    words = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, "a"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.add_special_tokens(WORDS[:2])
    words.save(str(tokenizer / "tokenizer.json"))
    (tokenizer / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    (data / "data.json").write_text((json.dumps({"text": "a b c d e f g " * 3}) + "\n") * 256)


def count_calls(name, calls):
    """FSDP's collectives, which are given one module's parameters at a time."""
    collective = getattr(_fsdp_param_group, name)

    def counted(parameters, *args, **kwargs):
        calls[name, parameters[0]._param_fqn] += 1
        return collective(parameters, *args, **kwargs)

    setattr(_fsdp_param_group, name, counted)


def train(folder, calls):
    configure = runpy.run_path(str(folder / "planned.py"))["configure"]
    build_model = partial(build_model_config, "debugmodel", attn_backend="flex")
    config = configure(llama3_debugmodel(attn_backend="flex"), build_model)
    config.dump_folder = str(folder)
    config.training.disable_cuda_graphs = True
    config.model.local_compile_regions = []
    trainer = config.build()
    parts = trainer.engine.model_parts
    for module in (module for part in parts for module in part.modules()):
        if isinstance(module, FSDPModule):
            module.set_force_sum_reduction_for_comms(True)  # Gloo has no scaled sum
    batches = trainer.microbatch_generator(trainer.dataloader)
    for _ in range(STEPS):
        calls.clear()
        trainer.train_step(batches)
    logged = trainer.metrics_processor.log.call_args_list[-STEPS:]
    layer = f"layers.{next(iter(parts[0].layers))}."
    return {
        "losses": [call.args[1] for call in logged],
        "tokens": logged[0].kwargs["extra_metrics"]["n_tokens_seen"],
        "layers": [[int(name) for name in part.layers] for part in parts],
        "elements": [sum(one.to_local().numel() for one in part.parameters()) for part in parts],
        "collectives": {name: times for (name, owner), times in calls.items() if layer in owner},
    }


def run_rank(rank, world, folders):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    torch.autograd.set_multithreading_enabled(False)
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store", world_size=world, rank=rank)
    calls = Counter()
    count_calls("foreach_all_gather", calls)
    count_calls("foreach_reduce", calls)
    for folder in folders:
        (folder / f"rank{rank}.json").write_text(json.dumps(train(folder, calls)))
    dist.barrier()


if __name__ == "__main__":
    torch._dynamo.config.disable = True
    FlexInnerAttention.compiled_flex_attn = staticmethod(dense_attention)
    memory = MagicMock(max_reserved_gib=0, max_reserved_pct=0)
    monitor = MagicMock(get_peak_stats=lambda: memory)
    training_engine.build_device_memory_monitor = lambda: monitor
    MetricsProcessor.Config.build = lambda *_, **__: MagicMock(gpu_peak_flops=1)
    write_assets()
    world, folders = int(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]]
    torch.multiprocessing.start_processes(run_rank, (world, folders), world, start_method="fork")
