"""Makes Rankwire known to torch, under its own name or in Gloo's place."""

import functools
import sys
from typing import Any

import torch.distributed as dist

from rankwire._core import Handle
from rankwire.torch.batches import as_one_launch, wrap_batches
from rankwire.torch.communicators import Communicators
from rankwire.torch.eager import keep_package_eager
from rankwire.torch.meeting import Label
from rankwire.torch.versions import BACKEND, IS_BACKEND

if IS_BACKEND:
    from rankwire.torch import backend
else:
    from rankwire.torch import group as whole_group
    from rankwire.torch import group_patches

already_met: list[Handle] = []  # `shrink` leaves the next group's communicator here
_replaced: list[str] = []


def register() -> None:
    """Makes "rankwire" a backend name. torch 2.14 and later call this themselves, through the entry point."""
    dist.Backend.register_backend(BACKEND, _create, extended_api=True, devices=["cpu", "cuda"])
    _patch_torch()


def replace_gloo() -> None:
    """Gloo keeps its name, since libraries decide by it what a group can do."""
    _replaced.append("gloo")
    if IS_BACKEND:
        # Not as Gloo's type of backend, which torch's C++ would cast to Gloo's class.
        dist.Backend.register_backend(
            "gloo", functools.partial(_create, replaces_gloo=True), extended_api=True, devices=["cpu", "cuda"]
        )


def communicators_of(group: dist.ProcessGroup | None) -> Communicators:
    """Of `group`, or of the default one, which must be Rankwire's."""
    group = dist.group.WORLD if group is None else group
    if group is None:
        raise ValueError('there is no default group; call init_process_group("rankwire") first')
    if IS_BACKEND and isinstance(group, dist.ProcessGroup):
        for device in group._device_types:
            if (found := backend.backend_of(group, device)) is not None:
                return found.communicators
    elif not IS_BACKEND and isinstance(group, whole_group.ProcessGroupRankwire):
        return group._calls.communicators
    raise ValueError('this needs a group that has the backend "rankwire" and this rank as a member')


@functools.cache
def _patch_torch() -> None:
    keep_package_eager()
    wrap_batches(as_one_launch)
    if IS_BACKEND:
        backend.pass_views_on()
    else:
        group_patches.apply(_replaced)


def _create(options: Any, _backend_options: object, replaces_gloo: bool = False) -> Any:
    if not IS_BACKEND:
        replaces_gloo = not group_patches.is_named(sys._getframe(1))
    met = already_met.pop() if already_met else None
    # Before 2.16 torch gives the group its description only after it has been made.
    description = options.group_desc if IS_BACKEND else sys._getframe(1).f_locals.get("group_desc")
    label = Label.of(description, options.group_id, options.global_ranks_in_group)
    communicators = Communicators(
        options.store, options.group_rank, options.group_size, options.timeout, replaces_gloo, label, met
    )
    if replaces_gloo and options.group_rank == 0 and met is None:
        _say_so(options.store)
    if IS_BACKEND:
        return backend.BackendRankwire(communicators, options.group_id)
    return group_patches.whole_group(communicators, sys._getframe(1))


def _say_so(store: dist.PrefixStore) -> None:
    """Once for the job, whichever ranks its first such group has."""
    if store._underlying_non_prefix_store.add("rankwire/replaces-gloo", 1) == 1:
        print("rankwire: this job runs on Rankwire in place of Gloo", file=sys.stderr, flush=True)
