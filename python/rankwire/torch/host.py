"""Runs transfers on host memory: at once, or as the library's requests."""

from __future__ import annotations

import atexit
import contextlib
import threading
import time
import weakref
from datetime import timedelta

from torch import Tensor
from torch.distributed import Work
from torch.futures import Future

from rankwire._core import BLOCKING, COLLECTIVES, Handle, Operation, Queue
from rankwire.errors import Error
from rankwire.torch.completer import Completer, nap
from rankwire.torch.transfer import Transfer
from rankwire.torch.work import NO_TIMEOUT, raise_if_failed

SENDS, RECEIVES = 1, 2
Line = tuple[int, int]  # COLLECTIVES, or one of those two and a peer

_LONGEST_SPIN = 200e-6
_LAST_CHANCE_OF_A_RECEIVE = 1.0


def _poll(queue: Queue, operation: Operation, line: Line, seconds: float) -> bool:
    """Whether the operation ended in time. Zero sets no limit."""
    start = time.monotonic()
    while True:
        queue.poll(line)
        if operation.is_done():
            return True
        waited = time.monotonic() - start
        if seconds and waited > seconds:
            return False
        if waited > _LONGEST_SPIN:
            nap(waited)


class HostWork(Work):
    def __init__(self, host: HostQueue, transfer: Transfer, operation: Operation, line: Line) -> None:
        super().__init__()
        self._host = host
        self._transfer = transfer
        self._operation = operation
        self._line = line

    def wait(self, timeout: timedelta | None = NO_TIMEOUT) -> bool:
        queue, seconds = self._host.queue, timeout.total_seconds() if timeout else 0
        # Blocking holds the communicator, and the peer may be waiting for a call that has yet to be started.
        if seconds or (self._line != COLLECTIVES and (threading.active_count() > 1 or queue.is_deferring())):
            if not _poll(queue, self._operation, self._line, seconds):
                raise TimeoutError(f"the call has not finished in {seconds:g} s; it goes on")
        else:
            queue.wait(self._operation, self._line)
        if (error := self._error()) is not None:
            raise error
        return True

    def is_completed(self) -> bool:
        if not self._operation.is_done():
            self._host.queue.poll(self._line)
        return self._operation.is_done()

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        return self._error() if self.is_completed() else None

    def _source_rank(self) -> int:
        return -1 if self._line == COLLECTIVES else self._line[1]

    source_rank = _source_rank

    def result(self) -> list[Tensor]:
        self.wait()
        return self._transfer.result

    def get_future(self) -> Future:
        return self._host.completer.future_of(self)

    def _error(self) -> BaseException | None:
        return self._operation.error() or self._transfer.rejection()


class HostQueue:
    def __init__(self, handle: Handle, queue: Queue) -> None:
        self._handle = handle
        self.queue = queue
        self.completer = Completer(queue)
        _queues.add(self)

    def run(self, transfer: Transfer) -> None:
        operation = transfer.operation()
        self.queue.finish_collectives()
        self.queue.run(operation, BLOCKING, False)
        raise_if_failed(operation)

    def start(self, transfer: Transfer, line: Line = COLLECTIVES) -> HostWork:
        operation = transfer.operation()
        try:
            self.queue.add(operation, line)
        finally:
            if self.queue.is_deferring():
                self.completer.wake()
        raise_if_failed(operation)
        return HostWork(self, transfer, operation, line)

    def close(self) -> None:
        """Waits for the open works, but not long for a receive. Their errors stay with them."""
        self.queue.finish_collectives()
        for operation, line in self.queue.open():
            if line[0] == RECEIVES and not _poll(self.queue, operation, line, _LAST_CHANCE_OF_A_RECEIVE):
                self._abort("the process group was destroyed with a receive that nobody had answered")
            self.queue.wait(operation, line)
        self.completer.close()

    def abandon(self) -> None:
        """Closes without waiting for peers."""
        for line in {line for _, line in self.queue.open()}:
            self.queue.poll(line)
        if self.queue.open():
            self._abort("the process is exiting, with calls that have not finished")
        self.close()

    def _abort(self, reason: str) -> None:
        with contextlib.suppress(Error):
            self._handle.abort(reason)


_queues: weakref.WeakSet[HostQueue] = weakref.WeakSet()


@atexit.register
def _abandon_queues() -> None:
    """Neither the library nor a completer may touch tensors while the interpreter frees them."""
    for queue in list(_queues):
        queue.abandon()
