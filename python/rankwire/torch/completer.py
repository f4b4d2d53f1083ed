"""The thread that does what no caller waits for: it completes futures, and starts deferred collectives."""

import contextlib
import threading
import time
from queue import SimpleQueue

from torch.distributed import Work
from torch.futures import Future

from rankwire._core import COLLECTIVES, Queue


def nap(waited: float) -> None:
    """Adds about an eighth to the seconds already waited."""
    time.sleep(min(max(waited / 8, 20e-6), 1e-3))


class Completer:
    """Its callers use only locks that are written in C, which a signal handler that raises cannot leave locked."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._inbox: SimpleQueue[tuple[Work, Future] | None] = SimpleQueue()
        self._serving = threading.Lock()
        self._thread: threading.Thread | None = None
        self._server: int | None = None
        self._is_closing = False

    def future_of(self, work: Work) -> Future:
        is_server = threading.get_ident() == self._server
        if is_server:
            # A future's callback may wait for another future, as PowerSGD's does, and then nobody could serve that.
            with contextlib.suppress(Exception):
                work.wait()
        trigger = Future()
        if work.is_completed() and work.is_success():
            trigger.set_result(work.result())
            return trigger
        # DDP takes `set_exception` for a value, but sees an error that a callback raises. The callback must not run on
        # the main thread, where it would make a RuntimeError of a KeyboardInterrupt.
        future = trigger.then(lambda _: work.result())
        if is_server:
            trigger.set_result(None)
        else:
            self._inbox.put((work, trigger))
            self.wake()
        return future

    def wake(self) -> None:
        self._inbox.put(None)
        if not self._serving.locked():
            thread = threading.Thread(target=self._run, name="rankwire-completer", daemon=True)
            thread.start()
            self._thread = thread

    def close(self) -> None:
        """Returns once every future is complete."""
        self._is_closing = True
        self._inbox.put(None)
        if threading.get_ident() != self._server and self._thread is not None:
            self._thread.join()
            with self._serving:  # That one may have found another serving.
                pass

    def _run(self) -> None:
        while not self._inbox.empty() and self._serving.acquire(blocking=False):
            self._server = threading.get_ident()
            try:
                self._serve()
            finally:
                self._server = None
                self._serving.release()

    def _serve(self) -> None:
        """Polls, since a thread that waits inside the communicator would keep the application from starting calls."""
        awaited: list[tuple[Work, Future]] = []
        idle_since = time.monotonic()
        while (is_busy := bool(awaited) or self._queue.is_deferring()) or not (
            self._is_closing and self._inbox.empty()
        ):
            if not is_busy or not self._inbox.empty():
                if (entry := self._inbox.get()) is not None:
                    awaited.append(entry)
                del entry  # or its tensors would be kept until the next one comes
            elif not self._complete_one(awaited):
                nap(time.monotonic() - idle_since)
                continue
            idle_since = time.monotonic()

    def _complete_one(self, awaited: list[tuple[Work, Future]]) -> bool:
        if self._queue.is_deferring():
            self._queue.poll(COLLECTIVES)
        for index, (work, trigger) in enumerate(awaited):
            if work.is_completed():
                del awaited[index]
                trigger.set_result(None)
                return True
        return False
