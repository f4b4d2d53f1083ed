"""Rankwire as a backend inside torch's own process group, which torch 2.16 and later let Python provide."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch._C import DispatchKey
from torch._C import _distributed_c10d as c10d
from torch.utils._pytree import tree_map_only

from rankwire.torch.calls import Calls
from rankwire.torch.communicators import Communicators
from rankwire.torch.versions import BACKEND

_backends: dict[str, "BackendRankwire"] = {}  # by their groups' names; torch keeps only their part in C++


class BackendRankwire(Calls, c10d.Backend):
    supports_splitting = True

    def __init__(self, communicators: Communicators, name: str) -> None:
        c10d.Backend.__init__(self, communicators.rank, communicators.size)
        # A work in C++ spares each blocking call two returns to Python.
        Calls.__init__(self, communicators, c10d.FakeWork())
        self._name = name
        _backends[name] = self

    @property
    def options(self) -> Any:
        return c10d.Backend.Options(BACKEND, self.communicators.timeout)

    def split(self, store: dist.Store, ranks: Sequence[int], opts: Any) -> "BackendRankwire | None":
        """torch may ask once for each kind of device."""
        if self.rank() not in ranks:
            return None
        if opts.group_name not in _backends:
            description = getattr(opts, "group_desc", None)
            BackendRankwire(
                self.communicators.split(store, ranks, opts._timeout, description, opts.group_name), opts.group_name
            )
        return _backends[opts.group_name]

    def perform_nocolor_split(self, device: torch.device) -> None:
        """A new group meets through the store, so the other ranks have no part in it."""

    def shutdown(self) -> None:
        super().shutdown()
        if _backends.get(self._name) is self:
            del _backends[self._name]


def backend_of(group: dist.ProcessGroup, device: torch.device) -> BackendRankwire | None:
    backend = group._get_backend(device) if torch.device(device.type) in group._device_types else None
    backend = getattr(backend, "wrapped_pg", backend)  # under TORCH_DISTRIBUTED_DEBUG=DETAIL
    return backend if isinstance(backend, BackendRankwire) else None


_library = torch.library.Library("c10d", "IMPL")


def pass_views_on() -> None:
    """torch would hand a backend a copy of a negative or conjugate view, and drop what the call writes to it."""
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("c10d::"):
            op = getattr(torch.ops.c10d, name.removeprefix("c10d::")).default
            for key, resolve in (("Negative", torch.resolve_neg), ("Conjugate", torch.resolve_conj)):
                if not torch._C._dispatch_has_kernel_for_dispatch_key(name, key):
                    _library.impl(
                        op, partial(_redispatch, op, getattr(DispatchKey, key), resolve), key, with_keyset=True
                    )


def _redispatch(op: Any, key: Any, resolve: Callable[..., torch.Tensor], keys: Any, *arguments: Any) -> Any:
    groups = [
        dist.ProcessGroup.unbox(each)
        for each in arguments
        if isinstance(each, torch.ScriptObject) and each._type().name() == "ProcessGroup"
    ]
    device = torch.device("cuda" if keys.has(DispatchKey.CUDA) else "cpu")
    if not any(backend_of(group, device) for group in groups):
        arguments = tree_map_only(torch.Tensor, resolve, arguments)
    return op.redispatch(keys.remove(key), *arguments)
