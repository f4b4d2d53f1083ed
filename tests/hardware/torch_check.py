"""The PyTorch backend on real CUDA tensors, as one rank of a job. With the argument `cpu` it checks only itself.

With `nccl` it uses torch's own backend instead, which is the drop-in under `rankwire exec`.
"""

import copy
import os
import sys

import rankwire.torch  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
KIND = "cpu" if "cpu" in sys.argv[1:] else "cuda"
BACKEND = "nccl" if "nccl" in sys.argv[1:] else "rankwire"


def data(rank, *shape):
    return torch.randint(6, shape, generator=torch.Generator().manual_seed(rank)).float().to(KIND)


def total(*shape):
    return sum(data(rank, *shape) for rank in range(SIZE))


def copies_keep_their_place_across_streams():
    tensor, gathered = data(RANK, 900, 700), [torch.empty(700, 900, device=KIND).t() for _ in range(SIZE)]
    dist.all_reduce(tensor.t(), async_op=True)
    dist.all_reduce(tensor)
    dist.all_gather(gathered, tensor, async_op=True).wait()
    assert all(each.equal(SIZE * total(900, 700)) for each in gathered)


def a_future_waits_for_its_call():
    future = dist.all_reduce(data(RANK, 4_000_000), async_op=True).get_future()
    assert future.then(lambda done: done.value()[0] + 1).wait().equal(total(4_000_000) + 1)


def a_dropped_input_is_not_reused_early():
    gathered = torch.empty(SIZE, 4_000_000, device=KIND)
    work = dist.all_gather_into_tensor(gathered, data(RANK, 1, 4_000_000), async_op=True)
    torch.full((4_000_000,), -1.0, device=KIND)
    work.wait()
    assert gathered.sum(0).equal(total(4_000_000))


def every_rank_sends_before_it_receives():
    own, got = data(RANK, 2000, 2000), torch.empty(2000, 2000, device=KIND).t()
    for work in [dist.isend(own, NEXT), dist.irecv(got, PREVIOUS)]:
        work.wait()
    assert got.equal(data(PREVIOUS, 2000, 2000))


def a_graph_replays_an_async_call():
    tensor, graph = torch.zeros(1000, device=KIND), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(tensor, async_op=True).wait()
    for step in range(3):
        tensor.copy_(data(RANK, 1000) + step)
        graph.replay()
        assert tensor.equal(total(1000) + SIZE * step)


def train(wrap):
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Linear(600, 600), nn.Tanh(), nn.Linear(600, 600)).to(KIND)
    shared, inputs = wrap(copy.deepcopy(alone)), data(0, SIZE, 600) / 6
    for model, batch in ((alone, inputs), (shared, inputs[RANK : RANK + 1])):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
    with torch.no_grad():
        torch.testing.assert_close(shared(inputs), alone(inputs), rtol=1e-4, atol=1e-4)


def ddp_trains_as_one_process_does():
    train(DistributedDataParallel)


def fsdp2_trains_as_one_process_does():
    train(lambda model: fully_shard(model, mesh=init_device_mesh(KIND, (SIZE,))))


def a_small_sum_runs_in_our_kernel():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        dist.all_reduce(tensor := data(RANK, 1000))
        assert tensor.equal(total(1000))
    kernels = {event.name for event in profile.events()}
    assert any(name.startswith("rw_") for name in kernels), kernels


CHECKS = [
    copies_keep_their_place_across_streams,
    a_future_waits_for_its_call,
    a_dropped_input_is_not_reused_early,
    every_rank_sends_before_it_receives,
    ddp_trains_as_one_process_does,
    fsdp2_trains_as_one_process_does,
]

if BACKEND == "nccl":
    CHECKS = [ddp_trains_as_one_process_does]
    if os.environ.get("RANKWIRE_NCCL_LIBRARY") == "none" or os.environ.get("RANKWIRE_REDUCTION") == "exact":
        CHECKS.append(a_small_sum_runs_in_our_kernel)
    if torch.cuda.device_count() < SIZE:
        os.environ["NCCL_HOSTID"] = f"rank-{RANK}"  # or NCCL refuses ranks that share a GPU
if KIND == "cuda":
    if not torch.cuda.is_available():
        print("skipped: torch finds no GPU")
        sys.exit(0)
    torch.cuda.set_device(RANK % torch.cuda.device_count())
    CHECKS.append(a_graph_replays_an_async_call)
dist.init_process_group(BACKEND)
for check in CHECKS:
    check()
    dist.barrier()
    if RANK == 0:
        print("passed ", check.__name__.replace("_", " "), flush=True)
dist.destroy_process_group()
