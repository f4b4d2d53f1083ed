"""Starts a communicator through torch's store."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import torch.distributed as dist

from rankwire._core import BLOCKING, Handle
from rankwire.errors import Error
from rankwire.torch.streams import queues

_MAX_NAME = 48  # characters, of up to four bytes each


@dataclass(frozen=True)
class Label:
    """What messages call a group and its ranks. The default group needs neither."""

    name: str = ""
    members: Sequence[int] = ()  # in the job's numbers

    @classmethod
    def of(cls, description: str | None, group_name: str, members: Sequence[int]) -> "Label":
        if description == "default_pg":
            return cls()
        return cls(
            description if description and description != "undefined" else f"process group {group_name}", members
        )

    def in_job(self, ranks: Sequence[int]) -> list[int]:
        return [self.members[rank] if 0 <= rank < len(self.members) else rank for rank in ranks]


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
    torch_store: dist.Store,
    rank: int,
    size: int,
    timeout: timedelta,
    label: Label,
    *,
    holds_streams: bool = False,
    **settings: str,
) -> Handle:
    # torchrun's store outlives a group, and the next group of the same name must not find this one's meeting point.
    store = _Store(torch_store)
    settings["log"] = "" if os.environ.get("RANKWIRE_LOG") else "warn"
    try:
        # Streams that all share one queue cannot be independent.
        handle = Handle.create(
            rank, size, _seconds(timeout), store, settings, holds_streams, independent_sends=queues() > 1
        )
    except Error as error:
        # Ranks that have not met know only their numbers in the group.
        if label.name and error.ranks:
            ranks = " and ".join(f"rank {rank}" for rank in label.in_job(error.ranks))
            error.args = (f"{error} (while starting {label.name}; in the whole job, see {ranks})",)
        raise
    finally:
        store.clean_up()
    if label.name:
        handle.set_name(label.name[:_MAX_NAME])
    handle.barrier(BLOCKING)
    return handle


def _seconds(timeout: timedelta) -> float:
    """Zero leaves it to RANKWIRE_TIMEOUT, which wins over torch's default but not over the caller's choice."""
    if timeout == dist.default_pg_timeout and os.environ.get("RANKWIRE_TIMEOUT"):
        return 0
    return timeout.total_seconds()
