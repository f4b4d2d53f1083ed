"""Three hosts make a group without rank 0. Then its host goes, with torch's store, and the others make one more."""

import os

import pytest
import rankwire.torch
import torch
import torch.distributed as dist
from job import RANK


def sum_of_ranks(group):
    total = torch.tensor(RANK)
    dist.all_reduce(total, group=group)
    return int(total)


assert sum_of_ranks(dist.new_group([1, 2])) == (3 if RANK else 0)
dist.barrier()
if RANK == 0:
    print("rank 0 leaves", flush=True)
    dist.barrier()
    os._exit(0)

with pytest.raises(rankwire.Error, match="rank 0"):
    dist.barrier()
    dist.barrier()
assert rankwire.torch.shrink() == [1, 2]
assert sum_of_ranks(dist.new_group([0, 1])) == 3
