"""A group's communicators, from their start to the end of the process."""

import atexit
import multiprocessing.util
import os
import threading
from collections.abc import Sequence
from datetime import timedelta

import torch
import torch.distributed as dist

from rankwire._core import Handle
from rankwire.torch.device import Device
from rankwire.torch.host import Host
from rankwire.torch.meeting import Label, meet


class Communicators:
    """One for each kind of device, so that a thread's calls on the CPU keep an order apart from those on the GPU."""

    def __init__(
        self,
        store: dist.Store,
        rank: int,
        size: int,
        timeout: timedelta,
        replaces_gloo: bool,
        label: Label,
        met: Handle | None = None,
    ) -> None:
        self.replaces_gloo, self._label = replaces_gloo, label
        self.store, self.rank, self.size, self.timeout = store, rank, size, timeout
        self.device: Device | None = None
        self._holds_streams = _holds_streams()
        self._starting = threading.RLock()
        self._cuda: Host | None = None
        self.cpu = Host(met or meet(store, rank, size, timeout, label, device="cpu"))
        open_groups[self] = os.getpid()
        if (
            multiprocessing.parent_process() is not None
            and multiprocessing.get_start_method(allow_none=True) != "spawn"
        ):
            # A forked worker skips the interpreter's exit, and its peers would take that for a death.
            multiprocessing.util.Finalize(None, _leave_as_worker, exitpriority=0)
        if os.environ.get("RANKWIRE_DEVICE", "").startswith("cuda") and not replaces_gloo:
            self.cuda()

    def cuda(self) -> Host:
        """Collective at first."""
        with self._starting:
            if self._cuda is None:
                self.cpu.handle.check()
                store = dist.PrefixStore("gpu", self.store)
                label = Label(f"{self._label.name or 'world'} on GPUs", self._label.members)
                handle = meet(store, self.rank, self.size, self.timeout, label, holds_streams=self._holds_streams)
                self._cuda = Host(handle)
            return self._cuda

    def on(self, device: torch.device) -> Device:
        """Collective at first."""
        with self._starting:
            self.device = self.device or Device(self.cuda(), device)
        if device != self.device.device:
            raise ValueError(f"this rank of the group works on {self.device.device}, but the tensor is on {device}")
        return self.device

    def split(
        self, store: dist.Store, ranks: Sequence[int], timeout: timedelta, description: str | None, name: str
    ) -> "Communicators":
        label = Label.of(description, name, self._label.in_job(ranks))
        return Communicators(store, ranks.index(self.rank), len(ranks), timeout, self.replaces_gloo, label)

    def set_timeout(self, timeout: timedelta) -> None:
        for host in self._hosts():
            host.handle.set_timeout(timeout.total_seconds())
        self.timeout = timeout

    def abort(self, but: Host | None = None) -> None:
        for host in self._hosts():
            if host is not but:
                host.handle.abort("the process group was aborted")

    def abandon(self) -> None:
        """Closes without waiting for peers."""
        for host in self._hosts():
            host.abandon()
        self._close()

    def close(self) -> None:
        try:
            if self.device is not None:
                self.device.release_all()
        finally:
            self._close()

    def _close(self) -> None:
        for host in self._hosts():
            host.close()
        if self.device is not None:
            self.device.give_back_streams()
        open_groups.pop(self, None)

    def _hosts(self) -> list[Host]:
        return [host for host in (self.cpu, self._cuda) if host is not None and not host.handle.is_closed()]


open_groups: dict[Communicators, int] = {}  # and the process that made each


@atexit.register
def _leave() -> None:
    """Neither the library nor a completer may touch tensors while the interpreter frees them."""
    for communicators, process in list(open_groups.items()):
        if process == os.getpid():
            communicators.abandon()


def _leave_as_worker() -> None:
    threading._shutdown()  # type: ignore[attr-defined]  # which multiprocessing would do only afterwards
    _leave()


def _holds_streams() -> bool:
    """A program on torch never asks whether a stream's calls succeeded before it computes on their output."""
    choice = os.environ.get("RANKWIRE_GPU_FAILURE") or "exit"
    if choice not in ("exit", "error"):
        raise ValueError(f"RANKWIRE_GPU_FAILURE is {choice!r}; it must be one of exit, error")
    return choice == "exit"
