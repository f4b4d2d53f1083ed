import os
import time
from datetime import timedelta

import pytest
import rankwire
import torch
import torch.distributed as dist
from job import RANK, data, same


@pytest.fixture
def new_group():
    groups = []

    def make(*ranks, **options):
        groups.append(dist.new_group(*ranks, **options))
        return groups[-1]

    yield make
    dist.barrier()
    for group in groups:
        dist.destroy_process_group(group)


def test_a_subgroup_takes_global_ranks(new_group):
    group = new_group([1, 2])
    if RANK == 0:
        return
    assert dist.get_backend(group) == "rankwire"
    tensor = data(RANK, 5)
    dist.broadcast(tensor, 2, group)
    dist.all_reduce(tensor, group=group)
    same(tensor, 2 * data(2, 5))
    if RANK == 2:
        dist.send(tensor, 1, group)
    else:
        assert dist.recv(tensor, group=group) == 2


@pytest.mark.skipif(torch.__version__ < "2.16", reason="torch takes only Gloo here")
def test_a_monitored_barrier_times_out(new_group):
    group = new_group()
    if RANK == 0:
        with pytest.raises(TimeoutError):
            dist.monitored_barrier(group, timedelta(milliseconds=20))
    dist.barrier()
    if RANK != 0:
        dist.monitored_barrier(group)


def test_destroyed_groups_leave_no_descriptor_or_thread():
    def holdings():
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]

    before = holdings()
    for _ in range(5):
        group = dist.new_group()
        dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future().wait()
        dist.destroy_process_group(group)
    assert all(now < then + 3 for now, then in zip(holdings(), before, strict=True))


def test_the_timeout_names_the_rank_that_never_calls(new_group):
    dist.barrier()
    group = new_group(timeout=timedelta(seconds=3))
    with pytest.raises(rankwire.Error, match="timed out after 3 s: rank 1 is alive") as caught:
        while RANK == 1:
            time.sleep(0.05)
            group.handle.check()
        dist.all_reduce(torch.ones(1), group=group)
    assert (caught.value.status, caught.value.ranks) == (rankwire.Status.TIMEOUT, (1,))


@pytest.mark.parametrize("finish", [lambda work: work.wait(), lambda work: work.get_future().wait()])
def test_a_mismatch_reaches_works_and_futures(new_group, finish):
    with pytest.raises(RuntimeError, match=r"mismatch at call #\d+: rank \d called all_reduce\(count="):
        finish(dist.all_reduce(torch.ones(4 + RANK), group=new_group(), async_op=True))
