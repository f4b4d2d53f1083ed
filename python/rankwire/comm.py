"""A communicator for arrays in host memory: NumPy's, `array.array`, or anything else with a buffer or DLPack."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Protocol

from rankwire._core import BLOCKING, Array, Handle
from rankwire.arrays import hold


class Op(enum.IntEnum):
    """`rw_op`."""

    SUM = 0
    PROD = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7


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
        self._handle, self.rank, self.size = handle, handle.rank(), handle.size()  # with no signal handler in between
        return self

    def __enter__(self) -> Comm:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves the job, as soon as no memory from `alloc` is in use."""
        self._handle.close()

    def set_name(self, name: str) -> None:
        """What messages, the log and `rankwire status` call this communicator."""
        self._handle.set_name(name)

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
        self._collective(Handle.all_reduce, data, data if out is None else out, op)

    def reduce(self, data: object, out: object = None, *, op: Op = Op.SUM, root: int = 0) -> None:
        target = None if self.rank != root else data if out is None else out
        self._collective(Handle.reduce, data, target, op, root)

    def reduce_scatter(self, data: object, out: object, *, op: Op = Op.SUM) -> None:
        self._collective(Handle.reduce_scatter, data, out, op, data_blocks=self.size)

    def broadcast(self, data: object, *, root: int = 0) -> None:
        self._collective(Handle.broadcast, data, data, root)

    def all_gather(self, data: object, out: object) -> None:
        self._collective(Handle.all_gather, data, out, out_blocks=self.size)

    def all_to_all(self, data: object, out: object = None) -> None:
        target = data if out is None else out
        self._collective(Handle.all_to_all, data, target, data_blocks=self.size, out_blocks=self.size)

    def gather(self, data: object, out: object = None, *, root: int = 0) -> None:
        """Only the root needs `out`."""
        self._collective(Handle.gather, data, out, root, out_blocks=self.size)

    def scatter(self, data: object, out: object, *, root: int = 0) -> None:
        """Only the root needs `data`; the others may pass None."""
        self._collective(Handle.scatter, data, out, root, data_blocks=self.size)

    def barrier(self) -> None:
        self._handle.barrier(BLOCKING)

    def send(self, data: object, to: int) -> None:
        with hold(data, writable=False) as source:
            self._handle.send(source.address, source.count, _type_of(source), to, BLOCKING)

    def recv(self, out: object, sender: int) -> None:
        with hold(out, writable=True) as target:
            self._handle.recv(target.address, target.count, _type_of(target), sender, BLOCKING)

    def send_recv(self, data: object, to: int, out: object, sender: int) -> None:
        """A send and a receive that progress together."""
        with hold(data, writable=False) as source, hold(out, writable=True) as target:
            dtype = _type_of(source, target)
            self._handle.send_recv(
                source.address, source.count, to, target.address, target.count, sender, dtype, BLOCKING
            )

    def _collective(
        self,
        function: Callable[..., None],
        data: object,
        out: object,
        *rest: int,
        data_blocks: int = 1,
        out_blocks: int = 1,
    ) -> None:
        """Either array may be None."""
        with hold(data, writable=False) as source, hold(out, writable=True) as target:
            if out is None:
                block, dtype = source.count // data_blocks, _type_of(source)
            elif data is None:
                block, dtype = target.count // out_blocks, _type_of(target)
            else:
                block, dtype = target.count // out_blocks, _type_of(source, target)
            count = block * data_blocks if data is None else source.count
            if out is not None and (count, target.count) != (block * data_blocks, block * out_blocks):
                raise ValueError(
                    f"data has {count} elements and out has {target.count}; "
                    f"they must hold {data_blocks} and {out_blocks} blocks of one size"
                )
            function(self._handle, source.address, target.address, block, dtype, *rest, BLOCKING)


def _type_of(array: Array, other: Array | None = None) -> int:
    if array.dtype < 0 or (other is not None and other.dtype < 0):
        raise TypeError("the call needs an array, not None")
    if other is not None and other.dtype != array.dtype:
        raise TypeError("data and out have different types of element")
    return array.dtype
