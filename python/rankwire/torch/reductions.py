"""torch's reductions in the library's terms, including the types and operations that the library lacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from rankwire._core import Handle
from rankwire.comm import Op
from rankwire.torch.transfer import DTYPES, Transfer, wire_count, wire_type

# By the value of torch's enum, whose own hash is slow.
OPS = {
    ReduceOp.SUM.value: Op.SUM.value,
    ReduceOp.PRODUCT.value: Op.PROD.value,
    ReduceOp.MIN.value: Op.MIN.value,
    ReduceOp.MAX.value: Op.MAX.value,
    ReduceOp.AVG.value: Op.AVG.value,
}
_BITWISE = {
    ReduceOp.BAND.value: torch.bitwise_and,
    ReduceOp.BOR.value: torch.bitwise_or,
    ReduceOp.BXOR.value: torch.bitwise_xor,
}
_LOGICAL = {Op.SUM: Op.MAX, Op.MAX: Op.MAX, Op.PROD: Op.MIN, Op.MIN: Op.MIN}
_WIDER = {
    torch.bool: torch.uint8,
    torch.int16: torch.int32,
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
    torch.float8_e4m3fn: torch.float32,
    torch.float8_e5m2: torch.float32,
}


def all_reduce(transfer: Transfer, handle: Handle, tensor: Tensor, op: ReduceOp) -> None:
    _reduce(transfer, handle, Handle.all_reduce, tensor, tensor, op)


def reduce(transfer: Transfer, handle: Handle, output: Tensor, tensor: Tensor, op: ReduceOp, root: int) -> None:
    _reduce(transfer, handle, Handle.reduce, output if handle.rank() == root else None, tensor, op, root)


def reduce_scatter(transfer: Transfer, handle: Handle, output: Tensor, tensor: Tensor, op: ReduceOp) -> None:
    _reduce(transfer, handle, Handle.reduce_scatter, output, tensor, op)


def _reduce(
    transfer: Transfer,
    handle: Handle,
    function: Callable[..., None],
    output: Tensor | None,
    tensor: Tensor,
    op: ReduceOp,
    *root: int,
) -> None:
    kind = op.op.value
    blocks = handle.size() if function is Handle.reduce_scatter else 1
    source = transfer.source(tensor)
    if kind in _BITWISE:
        _reduce_bits(transfer, handle, output, source, blocks, _BITWISE[kind])
        return
    if kind == ReduceOp.PREMUL_SUM.value:
        source, kind = _premultiplied(transfer, source, op), ReduceOp.SUM.value
    operand, code = _in_library_terms(transfer, source, Op(OPS[kind]))

    count = operand.numel() // blocks
    address = 0 if output is None else transfer.target(output, _WIDER.get(tensor.dtype)).data_ptr()
    transfer.call(function, operand.data_ptr(), address, count, DTYPES[operand.dtype], code.value, *root)


def _in_library_terms(transfer: Transfer, source: Tensor, op: Op) -> tuple[Tensor, Op]:
    if source.is_complex():
        if op not in (Op.SUM, Op.AVG):
            raise ValueError(f"complex tensors have no {op.name}")
        source = torch.view_as_real(source)
    if source.dtype == torch.bool:
        if op not in _LOGICAL:
            raise ValueError(f"bool tensors have no {op.name}")
        op = _LOGICAL[op]
    if source.dtype in _WIDER:
        source = transfer.copy_of(source, _WIDER[source.dtype])
    if source.dtype not in DTYPES:
        raise ValueError(f"rankwire cannot reduce {source.dtype}")
    return source, op


def _premultiplied(transfer: Transfer, source: Tensor, op: ReduceOp) -> Tensor:
    if not source.is_floating_point():
        raise ValueError(f"PREMUL_SUM needs a floating-point tensor, not {source.dtype}")
    _, factor = op.__getstate__()  # torch 2.10 shows it in no other way
    product = transfer.scratch(source.dtype, source.numel())
    transfer.before.append(partial(torch.mul, source.view(-1), factor, out=product))
    return product


def _reduce_bits(
    transfer: Transfer, handle: Handle, output: Tensor | None, source: Tensor, blocks: int, fold: Callable[..., Any]
) -> None:
    """Collects every rank's operand and lets torch combine them."""
    if source.is_floating_point() or source.is_complex():
        raise ValueError(f"a bitwise reduction needs integers or bools, not {source.dtype}")
    operands = transfer.scratch(source.dtype, handle.size(), source.numel() // blocks)
    function = Handle.all_gather if blocks == 1 else Handle.all_to_all
    transfer.call(function, source.data_ptr(), operands.data_ptr(), wire_count(source) // blocks, wire_type(source))
    if output is not None:
        total, *others = operands
        transfer.after += [partial(fold, total, other, out=total) for other in others]
        transfer.deliver(output, total)
