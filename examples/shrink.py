"""Trains with DDP on three ranks. Rank 0 is killed in mid-run, and the other two finish without a restart.

    python shrink.py

It starts its own ranks, since torchrun ends the whole job when one dies.
"""

import multiprocessing
import os
import signal
import sys
import tempfile

import rankwire.torch
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

RANKS = 3
STEPS = 40


def train(first_rank: int, meeting_file: str) -> None:
    dist.init_process_group("rankwire", init_method=f"file://{meeting_file}", rank=first_rank, world_size=RANKS)
    torch.manual_seed(first_rank)
    module = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    model = DistributedDataParallel(module)

    step = 0
    while step < STEPS:
        if first_rank == 0 and step == STEPS // 2:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            inputs = torch.randn(32, 4)
            loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
        except RuntimeError as error:  # a rankwire.Error, or DDP's wrapping of one
            survivors = rankwire.torch.shrink()
            # Some ranks may have finished the step that failed, so all take the new rank 0's step and weights.
            resume = [step]
            dist.broadcast_object_list(resume, src=0)
            step = resume[0]
            del model
            model = DistributedDataParallel(module)
            if dist.get_rank() == 0:
                print(f"{str(error).splitlines()[0]}\nranks {survivors} go on from step {step}")

    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks finished, with a loss of {loss.item():.6f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        processes = [multiprocessing.Process(target=train, args=(rank, f"{folder}/store")) for rank in range(RANKS)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
    sys.exit(any(process.exitcode != 0 for process in processes[1:]))
