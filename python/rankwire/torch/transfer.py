"""One call of torch.distributed, as calls of the library and the copies round them."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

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


class Transfer:
    """Gives the library dense memory in place of any tensor, and keeps that memory until the calls are over."""

    def __init__(self, result: Sequence[Tensor], like: Tensor | None) -> None:
        """`result` is the value of the work's future. The transfer is on the device of `like`, or else the host."""
        self.result = list(result)
        self.is_cuda = like is not None and like.is_cuda
        self.device = torch.device("cpu") if like is None else like.device
        if self.device.type not in ("cpu", "cuda"):
            raise ValueError(f"rankwire takes CPU and CUDA tensors, not one on {self.device}")
        self.calls: list[tuple[Callable[..., int], tuple[object, ...]]] = []
        self._afterwards: list[Callable[[], object]] = []
        self._kept: list[Tensor] = []

    def call(self, function: Callable[..., int], *arguments: object) -> None:
        """Adds a call of a `Handle` method, less its last argument."""
        self.calls.append((function, arguments))

    def afterwards(self, step: Callable[[], object]) -> None:
        self._afterwards.append(step)

    def finish(self) -> None:
        if self._afterwards:
            # This may run on any thread, and must be able to write parameters and inference tensors alike.
            with torch.inference_mode():
                for step in self._afterwards:
                    step()

    def scratch(self, like: Tensor, *shape: int) -> Tensor:
        return self._keep(torch.empty(shape, dtype=like.dtype, device=self.device))

    def source(self, tensor: Tensor) -> Tensor:
        """The tensor's elements in row-major order."""
        tensor = self._checked(tensor)
        return self._keep(tensor if _is_dense(tensor) else tensor.resolve_conj().resolve_neg().contiguous())

    def target(self, tensor: Tensor) -> Tensor:
        """Memory whose elements will end up in the tensor."""
        tensor = self._checked(tensor)
        if _is_dense(tensor):
            return self._keep(tensor)
        staged = self.scratch(tensor, *tensor.shape)
        self.afterwards(lambda: tensor.copy_(staged))
        return staged

    def joined_source(self, tensors: Sequence[Tensor]) -> Tensor:
        return self._keep(torch.cat([self.source(tensor).view(-1) for tensor in tensors]))

    def joined_target(self, tensors: Sequence[Tensor]) -> Tensor:
        targets = [self._checked(tensor) for tensor in tensors]
        counts = [target.numel() for target in targets]
        joined = self.scratch(targets[0], sum(counts))

        def share_out() -> None:
            for target, part in zip(targets, joined.split_with_sizes(counts), strict=True):
                target.copy_(part if target.dim() == 1 else part.view_as(target))

        self.afterwards(share_out)
        return joined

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
