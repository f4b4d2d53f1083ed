"""A communicator for arrays in host memory: NumPy's, `array.array`, or anything else with a buffer or DLPack."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from typing import Protocol

from rankwire._core import BLOCKING, Handle, describe_input, describe_output


class Op(enum.IntEnum):
    """`rw_op`."""

    SUM = 0
    PROD = 1
    MIN = 2
    MAX = 3
    AVG = 4


class Store(Protocol):
    """A key-value store that all ranks share, to meet through."""

    def set(self, key: str, value: bytes, /) -> None: ...

    def get(self, key: str, timeout: float, /) -> bytes:
        """Waits up to `timeout` seconds for the key, and raises if it does not come."""


class Comm:
    """This rank's part in a job. Calls block without the GIL, and raise `rankwire.Error`.

    With no arguments the environment describes the job. `settings` are the RANKWIRE_* variables, as in
    `transport="tcp"`. A call with no `out` works in place.
    """

    def __init__(
        self, *, rank: int = 0, size: int = 0, timeout: float = 0, store: Store | None = None, **settings: str
    ) -> None:
        self._adopt(Handle.create(rank, size, timeout, store, settings))

    def _adopt(self, handle: Handle) -> Comm:
        self._handle = handle
        self.rank = handle.rank()
        self.size = handle.size()
        return self

    def __enter__(self) -> Comm:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves the job, as soon as no memory from `alloc` is in use."""
        self._handle.close()

    def split(self, color: int | None, key: int = 0) -> Comm | None:
        """Collective. Ranks of one color form a communicator, ordered by key. A color of None gives None."""
        child = self._handle.split(-1 if color is None else color, key)
        return None if child is None else Comm.__new__(Comm)._adopt(child)

    def shrink(self, exclude: Iterable[int] = ()) -> list[int]:
        """Collective among the survivors of a failure, who become this communicator's ranks, in their old order.

        Returns the number that each had before. Nobody waits for the ranks in `exclude`.
        """
        failed = self._handle
        self._adopt(failed.shrink(list(exclude)))
        failed.close()
        return [self._handle.former_rank(rank) for rank in range(self.size)]

    def abort(self, reason: str = "") -> None:
        """Fails the communicator on every rank. Any thread may call it."""
        self._handle.abort(reason)

    def check(self) -> None:
        """Raises the failure that has ended the communicator, if one has."""
        self._handle.check()

    def transport(self, peer: int) -> str:
        """The link to `peer`: "self", "shm", "tcp" or "verbs"."""
        if not 0 <= peer < self.size:
            raise ValueError(f"peer is {peer}; it must be a rank from 0 to {self.size - 1}")
        return self._handle.transport(peer)

    def alloc(self, size: int) -> memoryview:
        """Collective. Zeroed bytes that peers on this host read in place, which spares an all-reduce its copies."""
        return self._handle.alloc(size)

    def all_reduce(self, data: object, out: object = None, *, op: Op = Op.SUM) -> None:
        self._handle.all_reduce(*_operands(data, data if out is None else out), op, BLOCKING)

    def reduce(self, data: object, out: object = None, *, op: Op = Op.SUM, root: int = 0) -> None:
        target = None if self.rank != root else data if out is None else out
        self._handle.reduce(*_operands(data, target), op, root, BLOCKING)

    def reduce_scatter(self, data: object, out: object, *, op: Op = Op.SUM) -> None:
        self._handle.reduce_scatter(*_operands(data, out, data_blocks=self.size), op, BLOCKING)

    def broadcast(self, data: object, *, root: int = 0) -> None:
        self._handle.broadcast(*_operands(data, data), root, BLOCKING)

    def all_gather(self, data: object, out: object) -> None:
        self._handle.all_gather(*_operands(data, out, out_blocks=self.size), BLOCKING)

    def all_to_all(self, data: object, out: object = None) -> None:
        self._handle.all_to_all(*_operands(data, data if out is None else out, self.size, self.size), BLOCKING)

    def gather(self, data: object, out: object = None, *, root: int = 0) -> None:
        """Only the root needs `out`."""
        self._handle.gather(*_operands(data, out, out_blocks=self.size), root, BLOCKING)

    def scatter(self, data: object, out: object, *, root: int = 0) -> None:
        """Only the root needs `data`; the others may pass None."""
        self._handle.scatter(*_operands(data, out, data_blocks=self.size), root, BLOCKING)

    def barrier(self) -> None:
        self._handle.barrier(BLOCKING)

    def send(self, data: object, to: int) -> None:
        self._handle.send(*describe_input(data), to, BLOCKING)

    def recv(self, out: object, sender: int) -> None:
        self._handle.recv(*describe_output(out), sender, BLOCKING)

    def send_recv(self, data: object, to: int, out: object, sender: int) -> None:
        """A send and a receive that progress together."""
        source, sent, dtype = describe_input(data)
        target, received, out_dtype = describe_output(out)
        _require_one_type(dtype, out_dtype)
        self._handle.send_recv(source, sent, to, target, received, sender, dtype, BLOCKING)


def _operands(data: object, out: object, data_blocks: int = 1, out_blocks: int = 1) -> tuple[int, int, int, int]:
    """Both addresses, the elements in a block, and their type. Either array may be None."""
    if out is None:
        source, count, dtype = describe_input(data)
        return source, 0, count // data_blocks, dtype
    target, out_count, dtype = describe_output(out)
    block = out_count // out_blocks
    source, count, data_dtype = (0, block * data_blocks, dtype) if data is None else describe_input(data)
    _require_one_type(data_dtype, dtype)
    if (count, out_count) != (block * data_blocks, block * out_blocks):
        raise ValueError(
            f"data has {count} elements and out has {out_count}; "
            f"they must hold {data_blocks} and {out_blocks} blocks of one size"
        )
    return source, target, block, dtype


def _require_one_type(data_dtype: int, out_dtype: int) -> None:
    if data_dtype != out_dtype:
        raise TypeError("data and out have different types of element")
