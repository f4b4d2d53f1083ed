"""One rank that drives the fake GPU through a server's own pynccl_wrapper.py.

wrapper_rank.py PACKAGES vllm|sglang SCRATCH
"""

import ctypes
import importlib
import os
import sys
import time
import types
from pathlib import Path
from unittest import mock

import torch

packages, server, scratch = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
has_nccl = os.environ["RANKWIRE_NCCL_LIBRARY"] != "none"


def load_wrapper():
    """Without the packages' __init__ files, which import the whole server."""
    package = {"vllm": "vllm", "sglang": "sglang.srt"}[server] + ".distributed.device_communicators"
    names = package.split(".")
    for name in [".".join(names[:length]) for length in range(1, len(names) + 1)] + [f"{server}.utils"]:
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(packages.joinpath(*name.split(".")))]
    sys.modules["vllm.logger"] = sys.modules["vllm.platforms"] = mock.Mock(
        **{"current_platform.is_rocm": lambda: False}
    )
    return importlib.import_module(package + ".pynccl_wrapper")


cuda = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), rank) == 0
assert cuda.cuCtxPushCurrent_v2(context) == 0
cuda._ZN9fake_cuda6countsEv.restype = ctypes.POINTER(ctypes.c_int)


def on_gpu(values, dtype=torch.float32):
    """The fake GPU's memory is the host's, so torch can use it as a CPU tensor."""
    address, length = ctypes.c_void_p(), len(values) * dtype.itemsize
    assert cuda.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(length)) == 0
    return torch.frombuffer((ctypes.c_byte * length).from_address(address.value), dtype=dtype).copy_(
        torch.tensor(values)
    )


def kernels_of(call, *arguments):
    before = cuda._ZN9fake_cuda6countsEv()[0]
    call(*arguments)
    while cuda.cuStreamQuery(None) != 0:
        time.sleep(0.001)
    return cuda._ZN9fake_cuda6countsEv()[0] - before


wrapper = load_wrapper()
nccl = wrapper.NCCLLibrary()
assert nccl.ncclGetVersion().startswith("2.")
if rank == 0:
    (scratch / "new").write_bytes(bytes(nccl.ncclGetUniqueId()))
    (scratch / "new").rename(scratch / "id")
while not (scratch / "id").exists():
    time.sleep(0.01)
unique_id = wrapper.ncclUniqueId.from_buffer_copy((scratch / "id").read_bytes())
comm = nccl.ncclCommInitRank(size, unique_id, rank)
stream = wrapper.cudaStream_t(0)
SUM = wrapper.ncclRedOpTypeEnum.from_torch(torch.distributed.ReduceOp.SUM)


def operands(source, target, count):
    addresses = (wrapper.buffer_type(tensor.data_ptr()) for tensor in (source, target) if tensor is not None)
    return *addresses, count, wrapper.ncclDataTypeEnum.from_torch(source.dtype)


for count, dtype, is_small in (
    (1, torch.float32, True),
    (4096, torch.bfloat16, True),
    (200_000, torch.bfloat16, False),
):
    values = on_gpu([rank + 1] * count, dtype)
    launched = kernels_of(nccl.ncclAllReduce, *operands(values, values, count), SUM, comm, stream)
    assert launched == (1 if is_small or not has_nccl else 0), (count, launched)
    assert (values == 3).all()

own, gathered = on_gpu([rank] * 8), on_gpu([-1] * 16)
assert kernels_of(nccl.ncclAllGather, *operands(own, gathered, 8), comm, stream) == 1
assert gathered.tolist() == [0] * 8 + [1] * 8
assert kernels_of(nccl.ncclReduceScatter, *operands(gathered, own, 8), SUM, comm, stream) == 1
assert own.tolist() == [2 * rank] * 8


def gather_unevenly(own, parts):
    nccl.ncclGroupStart()
    for root, part in enumerate(parts):
        nccl.ncclBroadcast(*operands(own, part, len(part)), root, comm, stream)
    nccl.ncclGroupEnd()


parts = [on_gpu([-1] * (3 + root)) for root in range(size)]
kernels_of(gather_unevenly, on_gpu([rank + 5] * (3 + rank)), parts)
assert [part.tolist() for part in parts] == [[5] * 3, [6] * 4]
kernels_of(nccl.ncclSend if rank == 1 else nccl.ncclRecv, *operands(own, None, 8), 1 - rank, comm, stream)
assert own.tolist() == [2] * 8

if server == "vllm":
    nccl.ncclCommAbort(comm)  # SGLang just exits.
print("Rankwire made the calls")
