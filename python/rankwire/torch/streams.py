"""What torch.cuda lacks, from CUDA's driver."""

import collections
import ctypes
import functools
import os

import torch

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING
_DEFAULT_QUEUES = 8
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED

# None is ever destroyed: torch's allocator records an event on a tensor's streams when it frees that tensor.
_spare: dict[torch.device, list[torch.cuda.Stream]] = collections.defaultdict(list)


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def take(device: torch.device) -> torch.cuda.Stream:
    """Not from torch's pool, which hands each out again: a receive that waits there would hold up its other users."""
    if _spare[device]:
        return _spare[device].pop()
    handle = ctypes.c_void_p()
    with torch.cuda.device(device):
        status = _driver().cuStreamCreate(ctypes.byref(handle), _NON_BLOCKING)
    if status != 0:
        raise RuntimeError(f"cuStreamCreate failed on {device} with CUDA error {status}")
    return torch.cuda.ExternalStream(handle.value, device)


def give_back(device: torch.device, stream: torch.cuda.Stream) -> None:
    _spare[device].append(stream)


def queues() -> int:
    return int(os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS") or _DEFAULT_QUEUES)


def share_queues() -> bool:
    """Megatron asks for one queue, in which a kernel that waits holds up the other streams."""
    return queues() < _DEFAULT_QUEUES


def has_passed(event: torch.cuda.Event, device: torch.device) -> bool:
    """A plain query would spoil a graph that another thread is capturing."""
    mode = ctypes.c_int(_RELAXED)
    _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
    try:
        with torch.cuda.device(device):  # or the completer's thread would open GPU 0
            return bool(event.query())
    finally:
        _driver().cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def follow(earlier: torch.cuda.Stream, current: torch.cuda.Stream) -> None:
    with torch.cuda.stream(earlier):
        was_captured = torch.cuda.is_current_stream_capturing()
    with torch.cuda.stream(current):
        if was_captured == torch.cuda.is_current_stream_capturing():  # No wait can cross the edge of a capture.
            current.wait_stream(earlier)
