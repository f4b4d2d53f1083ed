"""Starts a communicator through torch's store."""

import contextlib
import os
from datetime import timedelta

import torch.distributed as dist

from rankwire._core import BLOCKING, Handle
from rankwire.torch.streams import queues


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
        # A store may be unable to delete, and the Ctrl-C that ends this rank may have ended the store's too.
        with contextlib.suppress(RuntimeError):
            for key in self._written:
                self._store.delete_key(key)


def meet(
    torch_store: dist.Store, rank: int, size: int, timeout: timedelta, *, holds_streams: bool = False, **settings: str
) -> Handle:
    # torchrun's store outlives a group, and the next group of the same name must not find this one's meeting point.
    store = _Store(torch_store)
    try:
        # Streams that all share one queue cannot be independent.
        handle = Handle.create(
            rank, size, _seconds(timeout), store, settings, holds_streams, independent_sends=queues() > 1
        )
    finally:
        store.clean_up()
    handle.barrier(BLOCKING)
    return handle


def _seconds(timeout: timedelta) -> float:
    """Zero leaves it to RANKWIRE_TIMEOUT, which wins over torch's default but not over the caller's choice."""
    if timeout == dist.default_pg_timeout and os.environ.get("RANKWIRE_TIMEOUT"):
        return 0
    return timeout.total_seconds()
