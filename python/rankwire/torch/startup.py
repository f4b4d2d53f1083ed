"""Registers the backend, and starts a communicator for each group through torch's store."""

import contextlib
import multiprocessing.util
import os
import weakref
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from rankwire._core import BLOCKING, Handle
from rankwire.torch.group import BACKEND, ProcessGroupRankwire


def register() -> None:
    """Makes "rankwire" a backend name. torch 2.14 and later call this themselves, through the entry point."""
    dist.Backend.register_backend(BACKEND, _create_group, extended_api=True, devices=["cpu", "cuda"])


class _Store:
    """A torch store in the shape of `rankwire.Store`."""

    def __init__(self, store: dist.Store) -> None:
        self._store = store
        self._written: list[str] = []

    def set(self, key: str, value: bytes) -> None:
        self._written.append(key)
        self._store.set(key, value)

    def get(self, key: str, timeout: float) -> bytes:
        self._store.wait([key], timedelta(seconds=timeout))
        return bytes(self._store.get(key))

    def clean_up(self) -> None:
        for key in self._written:
            self._store.delete_key(key)


def _create_group(options: Any, started: object) -> ProcessGroupRankwire:
    """`started` is torch's `pg_options`, in which `shrink` passes the survivors' communicator."""
    handle = started if isinstance(started, Handle) else _meet(options)
    group = ProcessGroupRankwire(handle, options.store, options.timeout)
    if multiprocessing.parent_process() is not None:
        # A forked worker skips the interpreter's exit, and its peers would take that for a death.
        multiprocessing.util.Finalize(None, _leave, (weakref.ref(group),), exitpriority=0)
    return group


def _leave(reference: "weakref.ref[ProcessGroupRankwire]") -> None:
    if (group := reference()) is not None:
        group.leave()


def _meet(options: Any) -> Handle:
    # torchrun's store outlives a group, and the next group of the same name must not find this one's meeting point.
    store = _Store(options.store)
    try:
        rank, size = options.group_rank, options.group_size
        handle = Handle.create(rank, size, _seconds(options.timeout), store, {}, _holds_streams())
    except BaseException:
        with contextlib.suppress(RuntimeError):  # The Ctrl-C that ends this rank may have ended the store's too.
            store.clean_up()
        raise
    store.clean_up()
    handle.barrier(BLOCKING)
    return handle


def _holds_streams() -> bool:
    """A program on torch never asks whether a stream's calls succeeded before it computes on their output."""
    choice = os.environ.get("RANKWIRE_GPU_FAILURE") or "exit"
    if choice not in ("exit", "error"):
        raise ValueError(f"RANKWIRE_GPU_FAILURE is {choice!r}; it must be one of exit, error")
    return choice == "exit"


def _seconds(timeout: timedelta) -> float:
    """Zero leaves it to RANKWIRE_TIMEOUT, which wins over torch's default but not over the caller's choice."""
    if timeout == dist.default_pg_timeout and os.environ.get("RANKWIRE_TIMEOUT"):
        return 0
    return timeout.total_seconds()
