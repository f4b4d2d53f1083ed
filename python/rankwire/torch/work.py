"""What the kinds of `Work` share, and the simplest of them."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from torch import Tensor
from torch.distributed import Work
from torch.futures import Future

from rankwire._core import Operation

NO_TIMEOUT = timedelta(0)


def raise_if_failed(operation: Operation) -> None:
    if (error := operation.error()) is not None:
        raise error


class Joined(Work):
    """Several works as one. With none, it is the work of a call that has already returned."""

    def __init__(self, future_of: Callable[[Work], Future], works: Sequence[Work] = ()) -> None:
        super().__init__()
        self._future_of = future_of
        self._works = works

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        for work in self._works:
            work.wait(timeout)
        return True

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def is_success(self) -> bool:
        return all(work.is_success() for work in self._works)

    def result(self) -> list[Tensor]:
        return [tensor for work in self._works for tensor in work.result()]

    def get_future(self) -> Future:
        return self._future_of(self)
