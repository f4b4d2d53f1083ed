"""Rank 1 is killed between two calls."""

import os
import signal

import rankwire.torch
import torch
import torch.distributed as dist
from job import RANK

signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun sends it to the survivors, and waits 30 s for them
dist.barrier()
try:
    dist.all_reduce(torch.ones(4))
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(torch.ones(4))
except rankwire.Error as error:
    print(f"rank {RANK} got {error.status.name} {error.ranks}: {error}", flush=True)
    survivors = rankwire.torch.shrink()
    total = torch.tensor(RANK)
    dist.all_reduce(total, group=dist.new_group([0, 1]))
    print(f"rank {RANK} goes on with {survivors} and sums {total}", flush=True)
