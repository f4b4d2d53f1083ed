"""Runs transfers on CUDA memory, on the stream that is current when each is made."""

from __future__ import annotations

import threading
import time
from datetime import timedelta
from typing import ClassVar

import torch
from torch import Tensor
from torch.distributed import Work
from torch.futures import Future

from rankwire._core import DEFAULT_STREAM, Handle, Operation, Queue
from rankwire.torch.transfer import Transfer
from rankwire.torch.work import NO_TIMEOUT, raise_if_failed


class DeviceWork(Work):
    """As with NCCL, `wait` holds up the caller's stream, and the host only if it is given a timeout."""

    def __init__(self, handle: Handle, transfer: Transfer, peer: int = -1) -> None:
        super().__init__()
        self._handle = handle
        self._peer = peer
        self.transfer = transfer
        self.stream = torch.cuda.current_stream(transfer.device)
        self.passed = torch.cuda.Event()
        self.error: BaseException | None = None

    def wait(self, timeout: timedelta | None = NO_TIMEOUT) -> bool:
        self._require_enqueued()
        torch.cuda.current_stream(self.transfer.device).wait_event(self.passed)
        if timeout:
            deadline = time.monotonic() + timeout.total_seconds()
            while not self.passed.query():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the call has not finished in {timeout.total_seconds():g} s; it goes on")
                time.sleep(1e-4)
        self._handle.check()
        return True

    def is_completed(self) -> bool:
        DeviceQueue.release_held()
        return self.error is not None or bool(self.passed.query())

    def _source_rank(self) -> int:
        return self._peer

    source_rank = _source_rank

    def result(self) -> list[Tensor]:
        self.wait()
        return self.transfer.result

    def get_future(self) -> Future:
        self._require_enqueued()
        future = Future(devices=[self.transfer.device])
        with torch.cuda.stream(self.stream):  # whoever uses the future's value waits for the stream that set it
            future.set_result(self.transfer.result)
        return future

    def _require_enqueued(self) -> None:
        DeviceQueue.release_held()
        if self.error is not None:
            raise self.error


class _Batch:
    """Sends and receives that are enqueued as one group. If a signal handler raises meanwhile, a second try ends it."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.held: list[tuple[DeviceWork, Operation]] = []  # each with its last copies
        self.calls: Operation | None = None

    def enqueue(self) -> BaseException | None:
        if not self.held:
            return None
        if self.calls is None:
            self.calls = Operation([], [call for work, _ in self.held for call in work.transfer.calls], [], None)
        first = self.held[0][0]
        stream = first.stream  # a group names one
        with torch.cuda.device(first.transfer.device):
            for work, _ in self.held:
                if work.stream != stream:
                    stream.wait_stream(work.stream)
            self.queue.run(self.calls, stream.cuda_stream or DEFAULT_STREAM, True)
        if (error := self.calls.error()) is not None:
            for work, _ in self.held:
                work.error = error
            return error
        previous = stream
        for work, delivery in self.held:
            if work.stream != previous:
                work.stream.wait_stream(previous)
            previous = work.stream
            with torch.cuda.stream(work.stream):
                self.queue.run(delivery, DEFAULT_STREAM, False)
            work.error = delivery.error()
            work.passed.record(work.stream)
        return None


class DeviceQueue:
    """A stream is one queue, so two ranks that each send and then receive would wait for each other. Sends and
    receives are therefore held, and enqueued as a group at the process's next wait or collective on CUDA memory.
    """

    _batches: ClassVar[list[_Batch]] = []
    _lock: ClassVar[threading.RLock] = threading.RLock()

    def __init__(self, handle: Handle, queue: Queue) -> None:
        self._handle = handle
        self._queue = queue
        self._last: tuple[torch.cuda.Stream, bool] | None = None  # a collective's stream, and whether it copied out
        self.device: torch.device | None = None

    def start(self, transfer: Transfer) -> DeviceWork:
        self._bind(transfer.device)
        self.release_held()
        if self._queue.is_deferring():
            self._queue.finish_collectives()  # The library numbers the collectives of both devices together.
        work, operation = DeviceWork(self._handle, transfer), transfer.operation()
        with torch.cuda.device(self.device):
            if self._last is not None and (self._last[1] or transfer.before):
                _follow(self._last[0], work.stream)
            self._last = work.stream, bool(transfer.after)
            self._queue.run(operation, work.stream.cuda_stream or DEFAULT_STREAM, False)
        raise_if_failed(operation)
        work.passed.record(work.stream)
        return work

    def hold(self, transfer: Transfer, peer: int) -> DeviceWork:
        self._bind(transfer.device)
        work = DeviceWork(self._handle, transfer, peer)
        if transfer.before:
            copies = Operation(transfer.before, [], [], None)
            self._queue.run(copies, DEFAULT_STREAM, False)
            raise_if_failed(copies)
        with self._lock:
            if (batch := self._open_batch()) is None:
                self._batches.append(batch := _Batch(self._queue))
            batch.held.append((work, Operation([], [], transfer.after, None)))
        return work

    def holds_a_copy(self) -> bool:
        """Whether a receive that is held will be delivered by a copy."""
        batch = self._open_batch()
        return batch is not None and any(work.transfer.after for work, _ in batch.held)

    @classmethod
    def release_held(cls) -> None:
        with cls._lock:
            while cls._batches:
                batch = cls._batches[0]
                error = batch.enqueue()
                cls._batches[:] = [other for other in cls._batches if other is not batch]
                if error is not None:
                    raise error

    def future_of(self, work: Work) -> Future:
        future = Future(devices=[self.device])
        future.set_result(work.result())
        return future

    def _open_batch(self) -> _Batch | None:
        return next((batch for batch in self._batches if batch.queue is self._queue and batch.calls is None), None)

    def _bind(self, device: torch.device) -> None:
        if self.device is None:
            # The library takes the GPU of the calling thread's context, which only a call of the runtime makes current.
            torch.cuda.synchronize(device)
            self.device = device
        elif device != self.device:
            raise ValueError(f"this rank of the group works on {self.device}, but the tensor is on {device}")


def _follow(earlier: torch.cuda.Stream, current: torch.cuda.Stream) -> None:
    """The library orders its calls across streams, but knows nothing of the copies round them."""
    if earlier == current:
        return
    with torch.cuda.stream(earlier):
        is_captured = torch.cuda.is_current_stream_capturing()
    if is_captured == torch.cuda.is_current_stream_capturing():  # No wait can cross the edge of a capture.
        current.wait_stream(earlier)
