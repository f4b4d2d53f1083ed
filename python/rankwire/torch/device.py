"""Runs transfers on CUDA memory. One that is not waited for at once has a stream of its own, as with NCCL."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import torch
from torch import Tensor
from torch.futures import Future

from rankwire._core import DEFAULT_STREAM, Handle
from rankwire.errors import Error, WaitTimeoutError
from rankwire.torch import streams
from rankwire.torch.host import Host
from rankwire.torch.transfer import Copy, Transfer
from rankwire.torch.work import NO_TIMEOUT, OwnWork

Step = Callable[[], object]
Line = tuple[str, int]  # Each has a stream: a direction and a peer, or one of these two.
_COLLECTIVES, _HELD = ("collectives", 0), ("held", 0)
_MOST_MESSAGE_STREAMS = 4  # enough for a pipeline, and within CUDA's eight queues

_lock = threading.RLock()
_held: dict[tuple[int, Device], list[tuple[DeviceWork, Transfer]]] = {}  # by the thread that made them
_batching: set[int] = set()  # threads


class _Passage:
    """The end of a call on its stream."""

    def __init__(self, handle: Handle, device: torch.device) -> None:
        self._handle = handle
        self._device = device
        self.event: torch.cuda.Event | None = None
        self.refusal: BaseException | None = None

    def is_known_over(self) -> bool:
        return self.refusal is not None or (self.event is not None and streams.has_passed(self.event, self._device))

    def error(self) -> BaseException | None:
        try:
            self._handle.check()
        except Error as error:
            if not self._handle.is_closed():
                return error
        return self.refusal


class DeviceWork(OwnWork):
    """As with NCCL, `wait` holds up the caller's stream, and the host only if it is given a timeout."""

    def __init__(self, host: Host, transfer: Transfer, stream: torch.cuda.Stream, peer: int = -1) -> None:
        super().__init__(host.completer, transfer.result)
        self.ending = self.passage = _Passage(host.handle, transfer.device)
        self._device = transfer.device
        self._stream = stream
        self._peer = peer
        self._maker = threading.get_ident()

    def mark_end(self) -> torch.cuda.Event:
        if self.passage.event is None:
            event = torch.cuda.Event()
            event.record(self._stream)
            self.passage.event = event
        return self.passage.event

    def wait(self, timeout: timedelta | None = NO_TIMEOUT) -> bool:
        self._require_enqueued()
        torch.cuda.current_stream(self._device).wait_event(self.mark_end())
        deadline = time.monotonic() + timeout.total_seconds() if timeout else None
        while deadline and not self.has_ended():
            if timeout and time.monotonic() > deadline:
                raise WaitTimeoutError(f"the call has not finished in {timeout.total_seconds():g} s; it goes on")
            time.sleep(1e-4)
        if (error := self.failure()) is not None:
            self._completer.settle(self.ending)
            raise error
        return True

    def has_ended(self) -> bool:
        return self.passage.is_known_over()

    def is_completed(self) -> bool:
        self._release()
        self.mark_end()
        return self.has_ended()

    def source_rank(self) -> int:
        return self._peer

    def get_future(self) -> Future:
        self._require_enqueued()
        future = Future(devices=[self._device])
        with torch.cuda.stream(self._stream):  # whoever uses the future's value waits for the stream that set it
            future.set_result(self._result)
        return future

    def _release(self) -> None:
        release_held()
        if self.passage.event is None:
            release_held(self._maker)

    def _require_enqueued(self) -> None:
        self._release()
        if self.passage.refusal is not None:
            raise self.passage.refusal


class Device:
    """A message starts at once, unless it might then wait for ever behind another. Such are held, and start as a group
    at the end of their batch, or at their thread's next wait or collective on CUDA memory.
    """

    def __init__(self, host: Host, device: torch.device) -> None:
        """Collective."""
        self._host = host
        self._handle = handle = host.handle
        self.device = device
        self._streams: dict[Line, torch.cuda.Stream] = {}
        self._last: tuple[torch.cuda.Stream, bool] | None = None  # a collective's stream, and whether it copied out
        self._copied_out: set[Line] = set()  # where a copy on the held messages' stream delivers the latest receive
        with torch.cuda.device(device):
            # The library takes the GPU of this thread's context, which only a call of the runtime makes current.
            (stream := torch.cuda.current_stream(device)).query()
            handle.barrier(stream.cuda_stream or DEFAULT_STREAM)
        self._holds_all = not handle.has_independent_sends() or streams.share_queues()

    def start(self, transfer: Transfer, is_async: bool) -> DeviceWork:
        release_held()
        stream = self._fork(_COLLECTIVES, transfer) if is_async else torch.cuda.current_stream(self.device)
        # The library orders its calls across streams, but knows nothing of the copies round them.
        if self._last is not None and (self._last[1] or transfer.copies_in) and self._last[0] != stream:
            streams.follow(self._last[0], stream)
        self._last = stream, bool(transfer.copies_out)
        return self._enqueue(DeviceWork(self._host, transfer, stream), transfer, stream)

    def exchange(self, transfer: Transfer, peer: int) -> DeviceWork:
        line = transfer.name, peer
        is_held = self._must_hold(transfer, line)
        stream = self._fork(_HELD if is_held else line, transfer)
        work = DeviceWork(self._host, transfer, stream, peer)
        if is_held:
            self._run(stream, transfer.copies_in, [], [])
            if transfer.copies_out:
                self._copied_out.add(line)
            with _lock:
                _held.setdefault((threading.get_ident(), self), []).append((work, transfer))
            return work
        if line in self._copied_out:
            streams.follow(self._streams[_HELD], stream)
            self._copied_out.discard(line)
        return self._enqueue(work, transfer, stream)

    def _must_hold(self, transfer: Transfer, line: Line) -> bool:
        thread = threading.get_ident()
        return (
            self._holds_all
            or thread in _batching
            or (thread, self) in _held  # or it would overtake those
            or line[1] == self._handle.rank()
            or bool(transfer.copies_out)  # CUDA may load the copy's kernel only once the receive has ended
            or (
                line not in self._streams and len(self._streams.keys() - {_COLLECTIVES, _HELD}) == _MOST_MESSAGE_STREAMS
            )
        )

    def holds_a_copy(self) -> bool:
        """Whether a receive that is held will be delivered by a copy."""
        return any(transfer.copies_out for _, transfer in _held.get((threading.get_ident(), self), ()))

    def release(self, thread: int) -> None:
        held, stream = _held[thread, self], self._streams[_HELD]
        calls = [call for _, transfer in held for call in self._calls(transfer, stream)]
        copies = [copy for _, transfer in held for copy in transfer.copies_out]
        try:
            self._run(stream, [], [partial(_held.pop, (thread, self)), partial(self._handle.run_group, calls)], copies)
        except Error as error:
            _held.pop((thread, self), None)
            for work, _ in held:
                work.passage.refusal = error
            raise
        for work, _ in held:
            work.mark_end()

    def release_all(self) -> None:
        with _lock:
            for thread in [thread for thread, device in _held if device is self]:
                self.release(thread)

    def give_back_streams(self) -> None:
        while self._streams:
            streams.give_back(self.device, self._streams.popitem()[1])

    def _fork(self, line: Line, transfer: Transfer) -> torch.cuda.Stream:
        """The line's stream, behind all that the current one holds so far."""
        ready = torch.cuda.Event()
        ready.record(torch.cuda.current_stream(self.device))
        stream = self._streams.get(line) or self._streams.setdefault(line, streams.take(self.device))
        stream.wait_event(ready)
        for tensor in transfer.kept:
            tensor.record_stream(stream)
        return stream

    def _enqueue(self, work: DeviceWork, transfer: Transfer, stream: torch.cuda.Stream) -> DeviceWork:
        self._run(stream, transfer.copies_in, self._calls(transfer, stream), transfer.copies_out)
        work.mark_end()
        return work

    def _calls(self, transfer: Transfer, stream: torch.cuda.Stream) -> list[Step]:
        where = stream.cuda_stream or DEFAULT_STREAM
        return [partial(function, self._handle, *arguments, where) for function, arguments in transfer.calls]

    def _run(self, stream: torch.cuda.Stream, copies_in: list[Copy], calls: list[Step], copies_out: list[Copy]) -> None:
        if not (copies_in or copies_out):
            self._handle.run_steps(calls)
            return
        # A copy must be able to write inference tensors, and may run no Python.
        with torch.cuda.stream(stream), torch._C._InferenceMode(True), torch._C.DisableTorchFunction():
            before = [partial(Tensor.copy_, _place(copy), copy[0]) for copy in copies_in]
            # Through `data`, which leaves the tensor's version alone, as the library's own writes do.
            after = [partial(Tensor.copy_, copy[0].data, _place(copy)) for copy in copies_out]
            self._handle.run_steps([*before, *calls, *after])


def begin_batch() -> None:
    _batching.add(threading.get_ident())


def end_batch() -> None:
    _batching.discard(threading.get_ident())
    release_held()


def release_held(thread: int | None = None) -> None:
    """Only one thread's, this one's by default, since another may be half way through its messages."""
    if _held:
        with _lock:
            for maker, device in list(_held):
                if maker == (thread or threading.get_ident()):
                    device.release(maker)


def _place(copy: Copy) -> Tensor:
    tensor, dense, offset = copy
    return dense[offset : offset + tensor.numel()].view(tensor.shape)
