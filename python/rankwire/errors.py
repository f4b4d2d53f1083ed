"""The library's failures, as exceptions."""

import enum
from collections.abc import Iterable


class Status(enum.IntEnum):
    """`rw_status`."""

    INVALID_ARGUMENT = 1
    SYSTEM = 2
    UNAVAILABLE = 3
    TIMEOUT = 4
    PEER_FAILED = 5
    MISMATCH = 6
    ABORTED = 7
    LINK = 8


class Error(RuntimeError):
    """A failed call. `ranks` are those at fault, and `call` is the number of the call that failed, or 0."""

    def __init__(self, message: str, status: int, ranks: Iterable[int] = (), call: int = 0) -> None:
        super().__init__(message)
        self.status = Status(status)
        self.ranks = tuple(ranks)
        self.call = call

    def __reduce__(self) -> tuple[object, ...]:
        return Error, (str(self), self.status, self.ranks, self.call)
