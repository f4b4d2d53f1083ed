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

from rankwire._core import DEFAULT_STREAM, Handle
from rankwire.torch.transfer import Transfer
from rankwire.torch.work import NO_TIMEOUT


class DeviceWork(Work):
    """As with NCCL, `wait` holds up the caller's stream, and the host only if it is given a timeout."""

    def __init__(self, handle: Handle, transfer: Transfer) -> None:
        super().__init__()
        self._handle = handle
        self.transfer = transfer
        self.stream = torch.cuda.current_stream(transfer.device)
        self.passed = torch.cuda.Event()
        self.error: Exception | None = None
        self.peer = -1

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
        return self.peer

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


class DeviceQueue:
    """A stream is one queue, so two ranks that each send and then receive would wait for each other. Sends and
    receives are therefore held, and enqueued as a group at the process's next wait or collective on CUDA memory.
    """

    _holders: ClassVar[list[DeviceQueue]] = []
    _lock: ClassVar[threading.RLock] = threading.RLock()

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._held: list[DeviceWork] = []
        self.device: torch.device | None = None

    def start(self, transfer: Transfer) -> DeviceWork:
        self._bind(transfer.device)
        self.release_held()
        work = DeviceWork(self._handle, transfer)
        with torch.cuda.device(self.device):
            self._enqueue(transfer, work.stream)
        transfer.finish()
        work.passed.record(work.stream)
        return work

    def hold(self, transfer: Transfer) -> DeviceWork:
        self._bind(transfer.device)
        work = DeviceWork(self._handle, transfer)
        with self._lock:
            if not self._held:
                self._holders.append(self)
            self._held.append(work)
        return work

    @classmethod
    def release_held(cls) -> None:
        with cls._lock:
            while cls._holders:
                queue = cls._holders.pop(0)
                works, queue._held = queue._held, []
                try:
                    queue._enqueue_together(works)
                except Exception as error:
                    for work in works:
                        work.error = error
                    raise

    def _bind(self, device: torch.device) -> None:
        if self.device is None:
            # The library takes the GPU of the calling thread's context, which only a call of the runtime makes current.
            torch.cuda.synchronize(device)
            self.device = device
        elif device != self.device:
            raise ValueError(f"this rank of the group works on {self.device}, but the tensor is on {device}")

    def _enqueue(self, transfer: Transfer, stream: torch.cuda.Stream) -> None:
        for function, arguments in transfer.calls:
            function(self._handle, *arguments, stream.cuda_stream or DEFAULT_STREAM)

    def _enqueue_together(self, works: list[DeviceWork]) -> None:
        stream = works[0].stream  # a group names one
        with torch.cuda.device(self.device):
            for work in works:
                if work.stream != stream:
                    stream.wait_stream(work.stream)
            self._handle.group_start()
            try:
                for work in works:
                    self._enqueue(work.transfer, stream)
            finally:
                self._handle.group_end()
        for work in works:
            if work.stream != stream:
                work.stream.wait_stream(stream)
            with torch.cuda.stream(work.stream):
                work.transfer.finish()
            work.passed.record(work.stream)
