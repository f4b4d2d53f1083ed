"""Rankwire as a whole process group, where versions.py says so. torch renames its methods between releases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp, Work
from torch.utils._pytree import tree_leaves

from rankwire.torch.calls import Calls, Options
from rankwire.torch.communicators import Communicators
from rankwire.torch.versions import BACKEND

_CPU = torch.device("cpu")
_OP_TYPES = (ReduceOp, ReduceOp.RedOpType)
_UNSET = timedelta(milliseconds=-1)


@dataclass
class _Options:
    """What torch's option classes start with."""

    rootRank: int
    reduceOp: ReduceOp
    timeout: timedelta
    asyncOp = True
    rootTensor = 0
    device = None


def _options(root: int = 0, op: Any = ReduceOp.SUM, timeout: timedelta | None = None, opts: Options = None) -> Options:
    if opts is not None:
        return opts
    return _Options(root, op if type(op) is ReduceOp else ReduceOp(op), _UNSET if timeout is None else timeout)


def _collective(name: str, operands: int, *short: str, takes_lists: bool = True) -> Callable[..., Work]:
    """The method also takes torch's other form, as in `group.reduce(tensor, 0)`, whose last arguments are `short`."""

    def method(group: "ProcessGroupRankwire", *arguments: Any, **named: Any) -> Work:
        if group._foreign is not None and group._is_foreign(tree_leaves(arguments)):
            return getattr(group._foreign, method.__name__)(*arguments, **named)
        given, rest = arguments[:operands], arguments[operands:]
        if takes_lists and any(isinstance(operand, Tensor) for operand in given):
            given = tuple([operand] for operand in given)
        if len(rest) == 1 and hasattr(rest[0], "asyncOp"):
            return getattr(group._calls, name)(*given, rest[0])
        return getattr(group._calls, name)(
            *given, _options(**dict(zip((*short, "timeout"), rest, strict=False)), **named)
        )

    method.__name__ = _OLD_NAMES.get(name, name)
    return method


def _message(name: str) -> Callable[..., Work]:
    def method(group: "ProcessGroupRankwire", tensors: Sequence[Tensor], *peer_and_tag: int) -> Work:
        target = group._foreign if group._is_foreign(tensors) else group._calls
        return getattr(target, name)(tensors, *peer_and_tag)

    return method


_OLD_NAMES = {
    "all_gather_single": "_allgather_base",
    "all_gather_single_coalesced": "allgather_into_tensor_coalesced",
    "reduce_scatter_single": "_reduce_scatter_base",
    "reduce_scatter_single_coalesced": "reduce_scatter_tensor_coalesced",
    "all_to_all_single": "alltoall_base",
}


class ProcessGroupRankwire(dist.ProcessGroup):
    """It serves `devices`, and hands the others to `foreign`, a group of torch's own with their backends."""

    def __init__(self, communicators: Communicators, devices: Sequence[str], foreign: dist.ProcessGroup | None) -> None:
        super().__init__(communicators.rank, communicators.size)
        self._calls = Calls(communicators)
        self._devices = devices
        self._foreign = foreign
        self._is_split = False
        self._name = ""
        self._description = ""

    _allreduce = _collective("allreduce", 1, "op")

    def allreduce(self, *arguments: Any, **named: Any) -> Work:
        if (
            len(arguments) == 2
            and type(arguments[1]) is dist.AllreduceOptions
            and self._foreign is None
            and type(arguments[0]) is list
        ):
            return self._calls.allreduce(*arguments)
        return self._allreduce(*arguments, **named)

    allreduce_coalesced = _collective("allreduce_coalesced", 1, takes_lists=False)
    reduce = _collective("reduce", 1, "root", "op")
    reduce_scatter = _collective("reduce_scatter", 2, "op")
    broadcast = _collective("broadcast", 1, "root")
    allgather = _collective("allgather", 2)
    allgather_coalesced = _collective("allgather_coalesced", 2, takes_lists=False)
    gather = _collective("gather", 2, "root")
    gather_single = gather_into_tensor = _collective("gather_single", 2, takes_lists=False)
    scatter = _collective("scatter", 2, "root")
    alltoall = _collective("alltoall", 2, takes_lists=False)
    all_to_all_single = alltoall_base = _collective("all_to_all_single", 4, takes_lists=False)
    all_gather_single = _allgather_base = _collective("all_gather_single", 2, takes_lists=False)
    reduce_scatter_single = _reduce_scatter_base = _collective("reduce_scatter_single", 2, takes_lists=False)
    all_gather_single_coalesced = allgather_into_tensor_coalesced = _collective(
        "all_gather_single_coalesced", 2, takes_lists=False
    )
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced = _collective(
        "reduce_scatter_single_coalesced", 2, takes_lists=False
    )
    send = _message("send")
    recv = _message("recv")
    recv_anysource = _message("recv_anysource")

    def barrier(self, opts: Options = None, timeout: timedelta | None = None) -> Work:
        if not hasattr(opts, "asyncOp"):
            timeout, opts = timeout or opts or _UNSET, dist.BarrierOptions()
            opts.timeout = timeout
        if self._foreign is not None and (opts.device or _CPU).type not in self._devices:
            return self._foreign.barrier(opts)
        return self._calls.barrier(opts)

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        if self._foreign is not None and "cpu" not in self._devices:
            self._foreign.monitored_barrier(timeout, wait_all_ranks)
        else:
            self._calls.monitored_barrier(_options(timeout=timeout), wait_all_ranks)

    # The group itself

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        group_name: str = "",
        group_desc: str | None = None,
        opts: Any = None,
        device_types: object = None,
    ) -> "ProcessGroupRankwire | None":
        named = {"timeout": timeout, "group_name": group_name, "group_desc": group_desc}
        foreign_options = None if isinstance(opts, SimpleNamespace) else opts
        foreign = self._foreign and self._foreign.split_group(ranks, opts=foreign_options, **named)
        if self.rank() not in ranks:
            return None
        parent = self._calls.communicators
        store = dist.PrefixStore(f"{group_name}/", parent.store)
        communicators = parent.split(store, ranks, timeout or parent.timeout, group_desc, group_name)
        group = ProcessGroupRankwire(communicators, self._devices, foreign)
        group._is_split = True
        group.setGroupName(group_name)
        group.setGroupDesc(group_desc or f"{self._description}:split")
        return group

    def set_timeout(self, timeout: timedelta) -> None:
        for part in self._parts():
            part.set_timeout(timeout)

    def abort(self) -> None:
        for part in self._parts():
            part.abort()

    def shutdown(self) -> None:
        for part in self._parts():
            part.shutdown()

    def get_group_store(self) -> dist.Store:
        return self._calls.communicators.store

    def getBackendName(self) -> str:
        return BACKEND

    # torch keeps these in a group's backends, and this group is its own.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name
        if self._foreign is not None:
            self._foreign._set_group_name(name)

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    @property
    def _device_types(self) -> list[torch.device]:
        """None while torch sets the group up: it would give each a flight recorder, which needs a backend in C++."""
        if not self._is_split and self not in dist.distributed_c10d._world.pg_map:
            return []
        return [*map(torch.device, self._devices), *(self._foreign._device_types if self._foreign else ())]

    def _get_backend(self, device: torch.device) -> Any:
        return self._foreign._get_backend(device) if self._foreign and device.type not in self._devices else self

    def _start_coalescing(self, device: torch.device) -> None:
        if self._foreign is not None and device.type not in self._devices:
            self._foreign._start_coalescing(device)
        else:
            self._calls.start_coalescing()

    def _end_coalescing(self, device: torch.device) -> Work:
        if self._foreign is not None and device.type not in self._devices:
            return self._foreign._end_coalescing(device)
        return self._calls.end_coalescing()

    # What torch asks of a backend.

    supports_splitting = True
    supports_coalescing = False

    @property
    def options(self) -> SimpleNamespace:
        return SimpleNamespace(backend=BACKEND, _timeout=self._calls.communicators.timeout)

    def eager_connect_single_device(self, device: torch.device) -> None:
        self._calls.eager_connect_single_device(device)

    def _get_sequence_number_for_group(self) -> int:
        return self._calls._get_sequence_number_for_group()

    def _set_sequence_number_for_group(self) -> None:
        """It starts at 0."""

    def _is_foreign(self, arguments: Sequence[object]) -> bool:
        return self._foreign is not None and any(
            isinstance(each, Tensor) and each.device.type not in self._devices for each in arguments
        )

    def _parts(self) -> list[Any]:
        return [self._calls] if self._foreign is None else [self._calls, self._foreign]
