"""Rank 0 prints the seconds that Gloo takes for an f32 all-reduce.  gloo_rank.py BYTES CALLS"""

import sys
import time

import torch
import torch.distributed as dist

WARM_UP_CALLS = 2


def main() -> None:
    size, calls = map(int, sys.argv[1:])
    dist.init_process_group("gloo")
    values = torch.ones(size // 4)
    for _ in range(WARM_UP_CALLS):
        dist.all_reduce(values)
    if not values.eq(dist.get_world_size() ** WARM_UP_CALLS).all():
        sys.exit("Gloo gave a wrong sum")
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(values)
    seconds = torch.tensor((time.perf_counter() - start) / calls)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    if dist.get_rank() == 0:
        print("gloo", seconds.item())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
