"""Rank 1 is killed while rank 0 has an all-reduce on its fake GPU, and waits for that GPU as an optimizer would."""

import os
import signal

import fake_torch_cuda as gpu
import pytest
import rankwire
import torch
import torch.distributed as dist
from job import RANK

signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun sends it to the survivor, and waits 30 s
gpu.install(pytest.MonkeyPatch())
gradient = gpu.on_gpu(torch.ones(100))
dist.all_reduce(gradient)
torch.cuda.synchronize()
if RANK == 1:
    dist.recv(torch.empty(1), 0)
    os.kill(os.getpid(), signal.SIGKILL)

dist.all_reduce(gradient)
dist.isend(torch.empty(1), 1)
torch.cuda.synchronize()
print("the stream went on", flush=True)
try:
    dist.all_reduce(gradient)
except rankwire.Error as error:
    print(f"got {error.status.name} {error.ranks}", flush=True)
