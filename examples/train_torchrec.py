"""Trains embedding tables with TorchRec on Gloo, placed by shardplan.

./dev frontends torchrec --python -m torch.distributed.run --standalone --nproc-per-node 2 \\
    examples/train_torchrec.py
"""

import torch
import torch.distributed as dist
import torchrec
from torchrec.distributed import DistributedModelParallel
from torchrec.optim.apply_optimizer_in_backward import apply_optimizer_in_backward

import shardplan
from shardplan.torchrec import sharding_plan, tables_of

ROWS = {"user": 200_000, "item": 50_000, "country": 20}
IDS = {"user": 1, "item": 8, "country": 1}  # in a sample
SAMPLES = 256  # on each rank


def main() -> None:
    dist.init_process_group("gloo")
    ranks = dist.get_world_size()
    configs = [
        torchrec.EmbeddingBagConfig(
            name=name, num_embeddings=rows, embedding_dim=32, feature_names=[name]
        )
        for name, rows in ROWS.items()
    ]
    tables = torchrec.EmbeddingBagCollection(configs, device=torch.device("meta"))
    apply_optimizer_in_backward(torch.optim.SGD, tables.parameters(), {"lr": 1.0})

    with shardplan.Client() as client:  # every rank gets the same answer
        placement = client.place(
            tables_of(tables, IDS), f"cpu:1x{ranks}", global_batch=SAMPLES * ranks, optimizer="sgd"
        )
    plan = sharding_plan(tables, placement, "cpu")
    model = DistributedModelParallel(tables, device=torch.device("cpu"), plan=plan)
    replicas = torch.optim.SGD(model.parameters(), lr=1.0)  # shards are updated in backward

    torch.manual_seed(dist.get_rank())
    batch = torchrec.KeyedJaggedTensor(
        keys=list(ROWS),
        values=torch.cat([torch.randint(ROWS[name], (SAMPLES * IDS[name],)) for name in ROWS]),
        lengths=torch.tensor(list(IDS.values())).repeat_interleave(SAMPLES),
    )
    for step in range(3):
        replicas.zero_grad()
        loss = (model(batch).values() - 1).square().sum(dim=1).mean()
        loss.backward()
        replicas.step()
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
