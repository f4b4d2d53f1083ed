"""Goes on with the ranks that are left after a failure."""

import contextlib
import ipaddress
import os
import socket
from collections.abc import Iterable
from datetime import timedelta

import torch
import torch.distributed as dist

from rankwire._core import BLOCKING, Handle
from rankwire.torch.group import BACKEND, ProcessGroupRankwire, rankwire_group
from rankwire.torch.transfer import DTYPES

_LONGEST_HOST_NAME = 256


def shrink(exclude: Iterable[int] = ()) -> list[int]:
    """Collective among the survivors of a failure, who become the default group, in their old order.

    Returns the number that each had before. Nobody waits for the ranks in `exclude`. All other groups are destroyed,
    so build meshes and DDP or FSDP wrappers anew. If this raises, it may be tried again.
    """
    failed = rankwire_group(None)
    # A survivor may be waiting for this rank in a group that the failure has not reached.
    for group in dist.distributed_c10d._world.pg_map:
        if isinstance(group, ProcessGroupRankwire) and group is not failed:
            group.abort()
    survivors = failed.handle.shrink(list(exclude))
    store = _new_store(survivors, failed.timeout)
    dist.destroy_process_group()
    dist.init_process_group(
        BACKEND,
        store=store,
        rank=survivors.rank(),
        world_size=survivors.size(),
        timeout=failed.timeout,
        pg_options=survivors,
    )
    return [survivors.former_rank(rank) for rank in range(survivors.size())]


def _new_store(handle: Handle, timeout: timedelta) -> dist.Store:
    """Later groups meet through the store, and the old one may have died with its rank."""
    hosts = [name.decode() for name in _gather(handle, _name_for_other_hosts().encode())]
    is_one_host = len(set(hosts)) == 1
    host = "127.0.0.1" if is_one_host else hosts[0]
    if handle.rank() != 0:
        return dist.TCPStore(host, int(_gather(handle, b"")[0]), timeout=timeout)

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host if is_one_host else "", 0), family=family)
    port = listener.getsockname()[1]
    store = dist.TCPStore(host, port, is_master=True, timeout=timeout, master_listen_fd=listener.detach())
    _gather(handle, str(port).encode())
    return store


def _name_for_other_hosts() -> str:
    """Hosts often cannot resolve each other's names, but they all have a route to the master, dead or alive."""
    master = os.environ.get("MASTER_ADDR", "")
    with contextlib.suppress(OSError):
        family, kind, _, _, address = socket.getaddrinfo(master, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(address)  # sends nothing
            own = str(probe.getsockname()[0])
            return master if ipaddress.ip_address(own).is_loopback else own
    return socket.gethostname()


def _gather(handle: Handle, text: bytes) -> list[bytes]:
    own = torch.frombuffer(bytearray(text.ljust(_LONGEST_HOST_NAME)), dtype=torch.uint8)
    everyone = own.new_empty(handle.size(), len(own))
    handle.all_gather(own.data_ptr(), everyone.data_ptr(), len(own), DTYPES[torch.uint8], BLOCKING)
    return [bytes(row).rstrip() for row in everyone.tolist()]
