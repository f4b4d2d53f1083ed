"""One call of torch.distributed, as calls of the library and the copies round them."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from rankwire._core import Handle, Operation, Queue

_COPY = Tensor.copy_

# rw_dtype. Other types move as bytes.
DTYPES = {
    torch.float32: 0,
    torch.float64: 1,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.int8: 4,
    torch.uint8: 5,
    torch.int32: 6,
    torch.int64: 7,
}


def wire_count(tensor: Tensor) -> int:
    return int(tensor.numel() if tensor.dtype in DTYPES else tensor.nbytes)


def wire_type(tensor: Tensor) -> int:
    return DTYPES.get(tensor.dtype, DTYPES[torch.uint8])


def new_queue(handle: Handle) -> Queue:
    # A copy may run on any thread, must be able to write parameters and inference tensors alike, and runs no Python.
    return Queue(handle, (partial(torch._C._InferenceMode, True), torch._C.DisableTorchFunction))


class Transfer:
    """Gives the library dense memory in place of any tensor, and keeps that memory until the calls are over.

    Making one reads and writes no tensor, since earlier calls may not have ended: it only lists the copies.
    """

    def __init__(self, result: Sequence[Tensor], like: Tensor | None) -> None:
        """`result` is the value of the work's future. The transfer is on the device of `like`, or else the host."""
        self.result = list(result)
        self.is_cuda = like is not None and like.is_cuda
        self.device = torch.device("cpu") if like is None else like.device
        if self.device.type not in ("cpu", "cuda"):
            raise ValueError(f"rankwire takes CPU and CUDA tensors, not one on {self.device}")
        self.before: list[Callable[[], object]] = []
        self.calls: list[tuple[Callable[..., None], tuple[object, ...]]] = []
        self.after: list[Callable[[], object]] = []
        self.rejection: Callable[[], Exception | None] = _no_rejection  # to what the calls brought
        self.copies_every_target = False
        self._kept: list[Tensor] = []

    def operation(self) -> Operation:
        return Operation(self.before, self.calls, self.after, self._kept)

    def call(self, function: Callable[..., None], *arguments: object) -> None:
        """Adds a call of a `Handle` method, less its last argument."""
        self.calls.append((function, arguments))

    def scratch(self, dtype: torch.dtype, *shape: int) -> Tensor:
        return self._keep(torch.empty(shape, dtype=dtype, device=self.device))

    def source(self, tensor: Tensor) -> Tensor:
        """Memory that will have the tensor's elements, in row-major order."""
        tensor = self._checked(tensor)
        return self._keep(tensor) if _is_dense(tensor) else self.copy_of(tensor, tensor.dtype)

    def copy_of(self, tensor: Tensor, dtype: torch.dtype) -> Tensor:
        staged = self.scratch(dtype, *tensor.shape)
        self.before.append(partial(_COPY, staged, tensor))
        return staged

    def target(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """Memory whose elements will end up in the tensor. They have its type, unless another is given."""
        tensor = self._checked(tensor)
        if dtype is None and _is_dense(tensor) and not self.copies_every_target:
            return self._keep(tensor)
        staged = self.scratch(dtype or tensor.dtype, *tensor.shape)
        self.after.append(partial(_COPY, tensor, staged))
        return staged

    def deliver(self, tensor: Tensor, elements: Tensor) -> None:
        tensor = self._checked(tensor)
        self.after.append(partial(_COPY, tensor, elements if tensor.dim() == 1 else elements.view(tensor.shape)))

    def joined_source(self, tensors: Sequence[Tensor]) -> Tensor:
        parts = [self.source(tensor).view(-1) for tensor in tensors]
        joined = self.scratch(parts[0].dtype, sum(part.numel() for part in parts))
        self.before.append(partial(torch.cat, parts, out=joined))
        return joined

    def joined_target(self, tensors: Sequence[Tensor]) -> Tensor:
        counts = [tensor.numel() for tensor in tensors]
        joined = self.scratch(tensors[0].dtype, sum(counts))
        for tensor, part in zip(tensors, joined.split_with_sizes(counts), strict=True):
            self.deliver(tensor, part)
        return joined

    def may_overlap(self, tensors: Sequence[Tensor]) -> bool:
        spans = sorted(_span(self._checked(tensor)) for tensor in tensors if tensor.numel() != 0)
        return any(start < end for (_, end), (start, _) in pairwise(spans))

    def _keep(self, tensor: Tensor) -> Tensor:
        self._kept.append(tensor)
        return tensor

    def _checked(self, tensor: Tensor) -> Tensor:
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            tensor = tensor.trigger_wait()
        if tensor.layout != torch.strided:
            raise ValueError(f"rankwire takes dense tensors, not {tensor.layout}; use to_dense()")
        if tensor.device != self.device:
            raise ValueError(
                f"a call's tensors must be on one device, but they are on {self.device} and {tensor.device}"
            )
        if tensor.data_ptr() == 0 and tensor.numel() != 0:
            raise ValueError(f"this {type(tensor).__name__} has no memory of its own; pass its local tensor")
        return tensor.detach() if tensor.requires_grad else tensor


def _is_dense(tensor: Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def _span(tensor: Tensor) -> tuple[int, int]:
    """From its first byte to the end of its last."""
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.itemsize


def _no_rejection() -> None:
    return None
