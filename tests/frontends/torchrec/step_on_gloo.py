"""One of four ranks on two nodes: a step on each kind of sharding, beside unsharded tables."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torchrec
from torchrec.distributed import DistributedModelParallel
from torchrec.optim.apply_optimizer_in_backward import apply_optimizer_in_backward

from shardplan.torchrec import sharding_plan
from shardplan.v1.place_pb2 import PlaceResponse

SAMPLES = 6
RATE = 0.5


class Model(torch.nn.Module):
    """Tables whose names begin with "seq" return sequences."""

    def __init__(self, shapes):
        super().__init__()
        bags, sequences = [], []
        for name, (rows, dim) in shapes.items():
            fields = {"name": name, "num_embeddings": rows, "embedding_dim": dim}
            if name.startswith("seq"):
                sequences.append(torchrec.EmbeddingConfig(**fields, feature_names=[name]))
            else:
                bags.append(torchrec.EmbeddingBagConfig(**fields, feature_names=[name]))
        self.bags = torchrec.EmbeddingBagCollection(bags, device=torch.device("meta"))
        self.sequences = torchrec.EmbeddingCollection(sequences, device=torch.device("meta"))

    def forward(self, batch):
        pooled = self.bags(batch).to_dict()
        return pooled | {name: rows.values() for name, rows in self.sequences(batch).items()}


def samples_of(rank, shapes):
    random = torch.Generator().manual_seed(rank)
    samples = {}
    for name, (rows, _) in shapes.items():
        lengths = torch.randint(4, (SAMPLES,), generator=random)
        samples[name] = torch.randint(rows, (int(lengths.sum()),), generator=random), lengths
    return samples


def look_up(weights, samples):
    return {
        name: weights[name][ids]
        if name.startswith("seq")
        else torch.nn.functional.embedding_bag(
            ids, weights[name], lengths.cumsum(0) - lengths, mode="sum"
        )
        for name, (ids, lengths) in samples.items()
    }


def loss_of(outputs):
    return sum(output.sin().sum() for output in outputs.values())


def held_parts(model, placement):
    """This rank's shards: the table's name, where they are in it, and TorchRec's tensor."""
    state = {key.split(".")[-2]: value for key, value in model.state_dict().items()}
    for table in placement.tables:
        value = state[table.name]
        shards = [shard for shard in table.shards if shard.rank == dist.get_rank()]
        is_sharded = hasattr(value, "local_shards")
        tensors = [shard.tensor for shard in value.local_shards()] if is_sharded else [value]
        for shard, tensor in zip(shards, tensors, strict=True):
            rows = slice(shard.row_begin, shard.row_end)
            yield table.name, (rows, slice(shard.column_begin, shard.column_end)), tensor


def main():
    dist.init_process_group("gloo", init_method=sys.argv[2], rank=int(sys.argv[3]), world_size=4)
    placement = PlaceResponse.FromString(Path(sys.argv[1]).read_bytes())
    shapes = {t.name: (t.shards[-1].row_end, t.shards[-1].column_end) for t in placement.tables}
    model = Model(shapes)
    apply_optimizer_in_backward(torch.optim.SGD, model.parameters(), {"lr": RATE})
    plan = sharding_plan(model, placement, "cpu")
    model = DistributedModelParallel(model, device=torch.device("cpu"), plan=plan)

    torch.manual_seed(0)
    weights = {name: torch.randn(shape, requires_grad=True) for name, shape in shapes.items()}
    with torch.no_grad():
        for name, part, tensor in held_parts(model, placement):
            tensor.copy_(weights[name][part])
    expected = [look_up(weights, samples_of(rank, shapes)) for rank in range(4)]
    (sum(map(loss_of, expected)) / 4).backward()

    ids, lengths = zip(*samples_of(dist.get_rank(), shapes).values(), strict=True)
    outputs = model(
        torchrec.KeyedJaggedTensor(list(shapes), torch.cat(ids), lengths=torch.cat(lengths))
    )
    torch.testing.assert_close(outputs, expected[dist.get_rank()])
    loss_of(outputs).backward()
    torch.optim.SGD(model.parameters(), lr=RATE).step()
    for name, part, tensor in held_parts(model, placement):
        stepped = weights[name] - RATE * weights[name].grad
        torch.testing.assert_close({name: tensor}, {name: stepped[part]})
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
