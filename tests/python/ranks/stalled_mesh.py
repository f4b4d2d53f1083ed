"""Rank 3 of a 2 x 2 mesh stays out of a step, asks `rankwire status` why the job stands, and then dies."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import rankwire.torch
import torch
import torch.distributed as dist
from job import RANK
from torch.distributed.device_mesh import init_device_mesh

signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun sends it to the survivors
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
dist.barrier()
if RANK == 3:
    time.sleep(5.5)
    asked = subprocess.run([Path(sys.executable).parent / "rankwire", "status", "--json"], capture_output=True)
    (job,) = [job for job in json.loads(asked.stdout)["jobs"] if os.getpid() in [rank["pid"] for rank in job["ranks"]]]
    groups = [rank["group"] for rank in job["ranks"][:3]]
    print(job["state"], [(each["code"], each["ranks"]) for each in job["findings"]], groups, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
try:
    for name in ("tp", "dp"):
        dist.all_reduce(torch.ones(4), group=mesh.get_group(name))
except rankwire.Error as error:
    print(f"{RANK} got: {error}", flush=True)
