"""The simplest kinds of `Work`, and the futures that torch's C++ can use."""

from collections.abc import Callable, Sequence
from datetime import timedelta

import torch
from torch import Tensor
from torch.distributed import Work
from torch.futures import Future

NO_TIMEOUT = timedelta(0)


def future_of(trigger: Future, outcome: Callable[[], list[Tensor]]) -> Future:
    """Completes after `trigger`. DDP takes `set_exception` for a value, but sees an error that a callback raises."""
    return trigger.then(lambda _: outcome())


class Joined(Work):
    """Several works as one. With none, it is the work of a call that has already returned."""

    def __init__(self, works: Sequence[Work] = ()) -> None:
        super().__init__()
        self._works = works

    def wait(self, timeout: timedelta = NO_TIMEOUT) -> bool:
        for work in self._works:
            work.wait(timeout)
        return True

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self._works)

    def result(self) -> list[Tensor]:
        return [tensor for work in self._works for tensor in work.result()]

    def get_future(self) -> Future:
        return future_of(torch.futures.collect_all([work.get_future() for work in self._works]), self.result)
