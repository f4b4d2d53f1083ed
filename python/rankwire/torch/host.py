"""Runs transfers on host memory: at once, or as the library's requests."""

from __future__ import annotations

import atexit
import collections
import contextlib
import threading
import time
import weakref
from datetime import timedelta

from torch import Tensor
from torch.distributed import Work
from torch.futures import Future

from rankwire._core import BACKGROUND, BLOCKING, Handle
from rankwire.errors import Error
from rankwire.torch.transfer import Transfer
from rankwire.torch.work import NO_TIMEOUT, future_of

NO_PEER = -1
_LONGEST_SPIN = 200e-6
_LAST_CHANCE_OF_A_RECEIVE = timedelta(seconds=1)


def _nap(waited: float) -> None:
    """Adds about an eighth to the seconds already waited."""
    time.sleep(min(max(waited / 8, 20e-6), 1e-3))


class HostWork(Work):
    def __init__(self, queue: HostQueue, transfer: Transfer, requests: list[int], peer: int) -> None:
        super().__init__()
        self._queue = queue
        self._transfer = transfer
        self._requests = collections.deque(requests)
        self._settling = threading.Lock()
        self._is_done = False
        self._error: Exception | None = None
        self.peer = peer

    def wait(self, timeout: timedelta | None = NO_TIMEOUT) -> bool:
        start = time.monotonic()
        # Blocking holds the communicator, and another thread may have yet to start the send that the peer waits for.
        polls = bool(timeout) or (self.peer != NO_PEER and threading.active_count() > 1)
        while not self.settle(block=not polls):
            waited = time.monotonic() - start
            if timeout and waited > timeout.total_seconds():
                raise TimeoutError(f"the call has not finished in {timeout.total_seconds():g} s; it goes on")
            if waited > _LONGEST_SPIN:
                _nap(waited)
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        return self.settle(block=False)

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        self.settle(block=False)
        return self._error

    def _source_rank(self) -> int:
        return self.peer

    source_rank = _source_rank

    def result(self) -> list[Tensor]:
        self.wait()
        return self._transfer.result

    def get_future(self) -> Future:
        trigger = Future()
        future = future_of(trigger, self.result)
        self._queue.complete_later(self, trigger)
        return future

    def settle(self, *, block: bool) -> bool:
        """Releases the requests that are over and, after the last, makes the copies. True once that is done."""
        if not self._settling.acquire(blocking=block):
            return self._is_done
        try:
            if not self._is_done and self._release_requests(block):
                self._finish()
            return self._is_done
        finally:
            self._settling.release()

    def _release_requests(self, block: bool) -> bool:
        handle = self._queue.handle
        while self._requests:
            request = self._requests.popleft()
            try:
                if block:
                    handle.wait(request)
                elif not handle.test(request):
                    self._requests.appendleft(request)
                    return False
            except Error as error:
                self._error = self._error or error
        return True

    def is_receive(self) -> bool:
        return any(function is Handle.recv for function, _ in self._transfer.calls)

    def _finish(self) -> None:
        if self.peer == NO_PEER and id(self) in self._queue.open:
            self._queue.settle_collectives(before=self)
        try:
            if self._error is None:
                self._transfer.finish()
        except Exception as error:
            self._error = error
        self._is_done = True
        self._queue.forget(self)


class HostQueue:
    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        # Oldest first. The library writes a work's tensors even if the caller has dropped it.
        self.open: dict[int, HostWork] = {}
        self._awaited: list[tuple[HostWork, Future]] = []
        self._changed = threading.Condition()
        self._completer: threading.Thread | None = None
        self._is_closing = False
        _queues.add(self)

    def settle_collectives(self, before: HostWork | None = None) -> None:
        """Collectives end in order, and so must the copies that deliver their outputs."""
        for work in list(self.open.values()):
            if work is before:
                return
            if work.peer == NO_PEER:
                work.settle(block=True)

    def run(self, transfer: Transfer) -> None:
        self.settle_collectives()
        for function, arguments in transfer.calls:
            function(self.handle, *arguments, BLOCKING)
        transfer.finish()

    def start(self, transfer: Transfer, peer: int = NO_PEER) -> HostWork:
        self._release_finished()
        requests = []
        try:
            for function, arguments in transfer.calls:
                requests.append(function(self.handle, *arguments, BACKGROUND))
        finally:
            work = HostWork(self, transfer, requests, peer)
            if requests:
                self.open[id(work)] = work
        return work

    def forget(self, work: HostWork) -> None:
        self.open.pop(id(work), None)

    def complete_later(self, work: HostWork, trigger: Future) -> None:
        # A future's callback may wait for another future, as PowerSGD's does, and then the completer cannot serve it.
        if work.settle(block=threading.current_thread() is self._completer):
            trigger.set_result(None)
            return
        with self._changed:
            self._awaited.append((work, trigger))
            self._changed.notify()
            if self._completer is None:
                self._completer = threading.Thread(target=self._complete_futures, name="rankwire-futures", daemon=True)
                self._completer.start()

    def close(self) -> None:
        """Waits for the open works, but not long for a receive. Their errors stay with them."""
        for work in sorted(self.open.values(), key=HostWork.is_receive):
            if work.is_receive():
                with contextlib.suppress(Exception):
                    work.wait(_LAST_CHANCE_OF_A_RECEIVE)
                if not work.is_completed():
                    self._abort("the process group was destroyed with a receive that nobody had answered")
            work.settle(block=True)
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        if self._completer is not None and self._completer is not threading.current_thread():
            self._completer.join()

    def abandon(self) -> None:
        """Closes without waiting for peers."""
        if not all(work.is_completed() for work in list(self.open.values())):
            self._abort("the process is exiting, with calls that have not finished")
        self.close()

    def _abort(self, reason: str) -> None:
        with contextlib.suppress(Error):
            self.handle.abort(reason)

    def _release_finished(self) -> None:
        for work in list(self.open.values()):
            if not work.is_completed():
                return

    def _complete_futures(self) -> None:
        """Polls, since a thread that waits inside the communicator would keep the application from starting calls."""
        idle_since = time.monotonic()
        while True:
            with self._changed:
                while not self._awaited:
                    if self._is_closing:
                        return
                    self._changed.wait()
                    idle_since = time.monotonic()
            if self._complete_one():
                idle_since = time.monotonic()
            else:
                _nap(time.monotonic() - idle_since)

    def _complete_one(self) -> bool:
        for index, (work, trigger) in enumerate(self._awaited[:]):
            if work.is_completed():
                del self._awaited[index]  # other threads only append
                trigger.set_result(None)
                return True
        return False


_queues: weakref.WeakSet[HostQueue] = weakref.WeakSet()


@atexit.register
def _abandon_queues() -> None:
    """Neither the library nor a completer may touch tensors while the interpreter frees them."""
    for queue in list(_queues):
        queue.abandon()
