"""Imports a CUDA build of torch, and prints whose functions it is bound to, and the version that they report."""

import ctypes
from pathlib import Path

import torch

library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cuda.so"))
version = ctypes.c_int()
assert library.ncclGetVersion(ctypes.byref(version)) == 0
assert torch.distributed.is_nccl_available()
print("drop-in" if "librankwire-dropin.so" in Path("/proc/self/maps").read_text() else "plain")
print(version.value)
