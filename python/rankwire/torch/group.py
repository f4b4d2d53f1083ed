"""The process group. torch calls these methods by name, from Python and from C++, and renames some between releases."""

import functools
import warnings
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import ReduceOp, Work

from rankwire._core import BLOCKING, Handle
from rankwire.torch import movements, reductions
from rankwire.torch.device import DeviceQueue, DeviceWork
from rankwire.torch.host import RECEIVES, SENDS, HostQueue, Line
from rankwire.torch.reductions import OPS
from rankwire.torch.transfer import DTYPES, Transfer, new_queue
from rankwire.torch.work import Joined

BACKEND = "rankwire"
_OP_TYPES = (ReduceOp, ReduceOp.RedOpType)
_SUM = ReduceOp.SUM
_LIBRARY_SUM = OPS[_SUM.value]

_Item = TypeVar("_Item")
Tensors = Sequence[Tensor]
Method = Callable[..., Work]
Options = Any  # torch has a class for each collective


class _Defaults:
    """What torch's option classes start with, for callers that pass none."""

    asyncOp = True
    reduceOp = ReduceOp(ReduceOp.SUM)
    rootRank = 0
    rootTensor = 0


def _options(root: int = 0, op: Any = _SUM, timeout: object = None) -> Options:
    options = _Defaults()
    options.rootRank = root
    options.reduceOp = op if type(op) is ReduceOp else ReduceOp(op)
    return options


def _with_short_form(*names: str) -> Callable[[Method], Method]:
    """Lets a method take torch's other form too, as in `group.reduce(tensor, 0)`. `names` follow its tensors."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def dispatch(group: dist.ProcessGroup, *arguments: Any, **named: Any) -> Work:
            if not any(isinstance(argument, Tensor) for argument in arguments):
                return method(group, *arguments, **named)
            lists = [[argument] for argument in arguments if isinstance(argument, Tensor | list)]
            return method(group, *lists, _options(**dict(zip(names, arguments[len(lists) :], strict=False)), **named))

        return dispatch

    return decorate


class ProcessGroupRankwire(dist.ProcessGroup):
    supports_splitting = False
    supports_coalescing = False

    def __init__(self, handle: Handle, store: dist.Store, timeout: timedelta) -> None:
        super().__init__(handle.rank(), handle.size())
        self.handle = handle
        self.timeout = timeout
        self._store = store
        self._queue = new_queue(handle)
        self._host = HostQueue(handle, self._queue)
        self._device = DeviceQueue(handle, self._queue)
        self._returned = Joined(self._host.completer.future_of)
        self._coalesced: list[Work] | None = None
        self._name = ""
        self._description = ""

    # Reductions

    def allreduce(self, tensors: Tensors | Tensor, opts: Options = _Defaults, **short: Any) -> Work:
        if type(opts) is dist.AllreduceOptions and not opts.asyncOp and type(tensors) is list and len(tensors) == 1:
            # Tensor parallelism makes this call twice a layer, and a Transfer would cost more than the call itself.
            tensor, reduction = tensors[0], opts.reduceOp
            dtype = DTYPES.get(tensor.dtype)
            op = _LIBRARY_SUM if reduction == _SUM else OPS.get(reduction.op.value)  # `.op` builds an object
            if dtype is not None and op is not None and _is_plain_host_memory(tensor):
                self._queue.finish_collectives()
                address = tensor.data_ptr()
                self.handle.all_reduce(address, address, tensor.numel(), dtype, op, BLOCKING)
                return self._returned
        if short or isinstance(opts, _OP_TYPES):
            opts = _options(**short) if opts is _Defaults else _options(op=opts, **short)
        return self.allreduce_coalesced([tensors if isinstance(tensors, Tensor) else _only(tensors)], opts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Options = _Defaults) -> Work:
        transfer = _transfer_to(tensors)
        # As with Gloo, each is reduced from the values that it had before the call.
        transfer.copies_every_target = len(tensors) > 1 and transfer.may_overlap(tensors)
        for tensor in tensors:
            reductions.all_reduce(transfer, self.handle, tensor, opts.reduceOp)
        return self._submit(transfer, opts)

    @_with_short_form("root", "op")
    def reduce(self, tensors: Tensors, opts: Options = _Defaults) -> Work:
        tensor, transfer = _only(tensors, opts.rootTensor), _transfer_to(tensors)
        reductions.reduce(transfer, self.handle, tensor, tensor, opts.reduceOp, opts.rootRank)
        return self._submit(transfer, opts)

    @_with_short_form("op")
    def reduce_scatter(self, outputs: Tensors, lists: Sequence[Tensors], opts: Options = _Defaults) -> Work:
        output, tensors, transfer = _only(outputs), _only(lists), _transfer_to(outputs)
        movements.require_one_for_each_rank("the input list", tensors, output, self.size())
        movements.require_blocks("this rank's place in the input list", tensors[self.rank()], output, 1)
        if all(tensor.numel() == output.numel() for tensor in tensors):
            reductions.reduce_scatter(transfer, self.handle, output, transfer.joined_source(tensors), opts.reduceOp)
        else:
            # The output may be the input for a later root.
            transfer.copies_every_target = transfer.may_overlap([output, *tensors[self.rank() + 1 :]])
            for root, tensor in enumerate(tensors):
                reductions.reduce(transfer, self.handle, output, tensor, opts.reduceOp, root)
        return self._submit(transfer, opts)

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Options = _Defaults) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def reduce_scatter_single_coalesced(self, outputs: Tensors, tensors: Tensors, opts: Options = _Defaults) -> Work:
        transfer = _transfer_to(outputs)
        for output, tensor in zip(outputs, tensors, strict=True):
            movements.require_blocks("the input", tensor, output, self.size())
            reductions.reduce_scatter(transfer, self.handle, output, tensor, opts.reduceOp)
        return self._submit(transfer, opts)

    # Movements

    @_with_short_form("root")
    def broadcast(self, tensors: Tensors, opts: Options = _Defaults) -> Work:
        tensor, transfer = _only(tensors, opts.rootTensor), _transfer_to(tensors)
        movements.broadcast(transfer, self.handle, tensor, opts.rootRank)
        return self._submit(transfer, opts)

    @_with_short_form()
    def allgather(self, lists: Sequence[Tensors], tensors: Tensors, opts: Options = _Defaults) -> Work:
        return self._gather_each([_only(lists)], [_only(tensors)], opts)

    def _gather_each(self, lists: Sequence[Tensors], tensors: Tensors, opts: Options) -> Work:
        transfer = Transfer([output for outputs in lists for output in outputs], tensors[0])
        for outputs, tensor in zip(lists, tensors, strict=True):
            movements.all_gather_list(transfer, self.handle, outputs, tensor)
        return self._submit(transfer, opts)

    def allgather_coalesced(self, lists: Sequence[Tensors], tensors: Tensors, opts: Options = _Defaults) -> Work:
        """Has a list for each rank, where `allgather` has one for each tensor."""
        return self._gather_each(list(zip(*lists, strict=True)), tensors, opts)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Options = _Defaults) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def all_gather_single_coalesced(self, outputs: Tensors, tensors: Tensors, opts: Options = _Defaults) -> Work:
        transfer = _transfer_to(outputs)
        for output, tensor in zip(outputs, tensors, strict=True):
            movements.all_gather(transfer, self.handle, output, tensor)
        return self._submit(transfer, opts)

    @_with_short_form("root")
    def gather(self, lists: Sequence[Tensors], tensors: Tensors, opts: Options = _Defaults) -> Work:
        outputs, tensor = _only(lists) if lists else [], _only(tensors)
        transfer = Transfer(outputs, tensor)
        movements.gather_list(transfer, self.handle, outputs, tensor, opts.rootRank)
        return self._submit(transfer, opts)

    def gather_single(self, output: Tensor, tensor: Tensor, opts: Options = _Defaults) -> Work:
        is_root = self.rank() == opts.rootRank
        transfer = Transfer([output] if is_root else [], tensor)
        movements.gather(transfer, self.handle, output if is_root else None, tensor, opts.rootRank)
        return self._submit(transfer, opts)

    @_with_short_form("root")
    def scatter(self, outputs: Tensors, lists: Sequence[Tensors], opts: Options = _Defaults) -> Work:
        transfer = _transfer_to(outputs)
        movements.scatter(transfer, self.handle, _only(outputs), _only(lists) if lists else [], opts.rootRank)
        return self._submit(transfer, opts)

    def alltoall(self, outputs: Tensors, tensors: Tensors, opts: Options = _Defaults) -> Work:
        transfer = _transfer_to(outputs)
        movements.all_to_all_list(transfer, self.handle, outputs, tensors)
        return self._submit(transfer, opts)

    def all_to_all_single(
        self, output: Tensor, tensor: Tensor, received: Sequence[int], sent: Sequence[int], opts: Options = _Defaults
    ) -> Work:
        transfer = _transfer_to([output])
        movements.all_to_all(transfer, self.handle, output, tensor, received, sent)
        return self._submit(transfer, opts)

    def barrier(self, opts: Options = _Defaults) -> Work:
        self._wait_for_gpu()
        transfer = _transfer_to([])
        transfer.call(Handle.barrier)
        return self._submit(transfer, opts)

    def monitored_barrier(self, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
        self.barrier().wait(timeout)

    # Their names in torch 2.10.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # Point to point

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        transfer = _transfer_to(tensors)
        movements.send(transfer, _only(tensors), peer, tag)
        return self._exchange(transfer, (SENDS, peer))

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        transfer, line = _transfer_to(tensors), (RECEIVES, peer)
        # Or the copy that delivers an earlier message could land on this one.
        transfer.copies_every_target = self._device.holds_a_copy() if transfer.is_cuda else self._queue.copies_out(line)
        movements.recv(transfer, _only(tensors), peer, tag)
        return self._exchange(transfer, line)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        if self.size() != 2:
            raise ValueError(f"rankwire needs the `src` of a receive in a group of {self.size()} ranks")
        return self.recv(tensors, 1 - self.rank(), tag)

    # The group itself

    def abort(self) -> None:
        self.handle.abort("the process group was aborted")

    def shutdown(self) -> None:
        DeviceQueue.release_held()
        self._host.close()
        self.handle.close()

    def leave(self) -> None:
        """Shuts down without waiting for peers."""
        self._host.abandon()
        self.handle.close()

    def alloc(self, size: int) -> memoryview:
        self._queue.finish_collectives()  # It is one too, and must not overtake those that are deferred.
        return self.handle.alloc(size)

    def get_group_store(self) -> dist.Store:
        return self._store

    def set_timeout(self, timeout: timedelta) -> None:
        warnings.warn(f"a rankwire group keeps the timeout that it was made with, not {timeout}", stacklevel=3)

    def getBackendName(self) -> str:
        return BACKEND

    # torch keeps these in a group's backends, and this group is its own.
    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    @property
    def _device_types(self) -> list[torch.device]:
        """None while torch sets the group up: it would give each a flight recorder, which needs a backend in C++."""
        is_set_up = self in dist.distributed_c10d._world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_set_up else []

    def _get_backend(self, device: torch.device) -> "ProcessGroupRankwire":
        return self

    def _start_coalescing(self, device: torch.device) -> None:
        self._coalesced = []

    def _end_coalescing(self, device: torch.device) -> Work:
        works, self._coalesced = self._coalesced or [], None
        DeviceQueue.release_held()
        is_cuda = any(isinstance(work, DeviceWork) for work in works)
        return Joined(self._device.future_of if is_cuda else self._host.completer.future_of, works)

    def _submit(self, transfer: Transfer, opts: Options) -> Work:
        if transfer.is_cuda:
            return self._started(self._device.start(transfer))
        if opts.asyncOp:
            return self._started(self._host.start(transfer))
        self._host.run(transfer)
        return self._returned

    def _exchange(self, transfer: Transfer, line: Line) -> Work:
        return self._started(
            self._device.hold(transfer, line[1]) if transfer.is_cuda else self._host.start(transfer, line)
        )

    def _started(self, work: Work) -> Work:
        if self._coalesced is not None:
            self._coalesced.append(work)
        return work

    def _wait_for_gpu(self) -> None:
        """As with NCCL, a barrier is also one for the work on the current stream."""
        if self._device.device is not None:
            DeviceQueue.release_held()
            torch.cuda.current_stream(self._device.device).synchronize()


def _only(items: Sequence[_Item], root_tensor: int = 0) -> _Item:
    """Several would mean one for each of a rank's devices, which Gloo combines with each other too."""
    if len(items) != 1:
        raise ValueError(
            f"rankwire takes one tensor from each rank in this call, not {len(items)}; "
            "make a call for each, or use a coalesced call"
        )
    if root_tensor != 0:
        raise ValueError(f"rootTensor is {root_tensor}, but the call has one tensor")
    return items[0]


def _transfer_to(tensors: Tensors) -> Transfer:
    return Transfer(tensors, tensors[0] if tensors else None)


def _is_plain_host_memory(tensor: Tensor) -> bool:
    return bool(
        type(tensor) is Tensor
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not tensor.is_neg()
    )


def rankwire_group(group: dist.ProcessGroup | None) -> ProcessGroupRankwire:
    """`group`, or the default one, which must be Rankwire's."""
    group = dist.group.WORLD if group is None else group
    if group is None:
        raise ValueError('there is no default group; call init_process_group("rankwire") first')
    if not isinstance(group, ProcessGroupRankwire):
        raise ValueError('this needs a group that has the backend "rankwire" and this rank as a member')
    return group


def empty(*size: Any, dtype: torch.dtype | None = None, group: dist.ProcessGroup | None = None) -> Tensor:
    """Collective. A CPU tensor in `rw_alloc` memory, which the group's ranks on this host all-reduce without copies.

    The group's communicator stays open for as long as the tensor or a view of it lives.
    """
    like = torch.empty(*size, dtype=dtype, device="meta")
    memory = rankwire_group(group).alloc(max(like.nbytes, like.itemsize))
    return torch.frombuffer(memory, dtype=like.dtype)[: like.numel()].view(like.shape)
