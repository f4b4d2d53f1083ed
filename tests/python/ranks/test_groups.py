import contextlib
import os
import time
from datetime import timedelta

import pytest
import rankwire
import torch
import torch.distributed as dist
from job import RANK, data, handle_of, same
from rankwire.torch.meeting import Label, meet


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


def wait_for_the_failure_of(group):
    with pytest.raises(rankwire.Error):
        for _ in range(2000):
            time.sleep(0.01)
            handle_of(group).check()


@pytest.mark.parametrize(("absent", "names"), [((2,), "Rank 2"), ((1, 2), "Ranks 1, 2"), ((0,), "Rank 0")])
def test_a_monitored_barrier_names_the_absent_ranks(new_group, absent, names):
    group = new_group()
    group.monitored_barrier(timedelta(seconds=60))
    if RANK in absent:
        wait_for_the_failure_of(group)
        return
    with pytest.raises(rankwire.Error, match=f"^{names} failed to pass monitoredBarrier") as caught:
        group.monitored_barrier(timedelta(seconds=0.3), wait_all_ranks=True)
    assert caught.value.ranks == absent and isinstance(caught.value, TimeoutError)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_calls_own_timeout_holds_for_it_alone(new_group, is_async):
    group, options = new_group(), dist.AllreduceOptions()
    options.timeout, options.asyncOp = timedelta(seconds=0.3), is_async
    if RANK == 1:
        group.allreduce([torch.ones(1)], options).wait()
        time.sleep(0.6)
        dist.barrier(group)
        wait_for_the_failure_of(group)
        return
    time.sleep(0.05)
    group.allreduce([torch.ones(1)], options).wait()
    dist.barrier(group)
    with pytest.raises(rankwire.Error, match=r"timed out after 0\.3 s: rank 1 is alive"):
        group.allreduce([torch.ones(1)], options).wait()


def test_a_groups_timeout_can_be_changed(new_group):
    group = new_group()
    group.set_timeout(timedelta(seconds=0.3))
    if RANK == 1:
        wait_for_the_failure_of(group)
        return
    with pytest.raises(rankwire.Error, match=r"timed out after 0\.3 s: rank 1 is alive"):
        dist.barrier(group)


@pytest.mark.parametrize(
    ("backend", "on_cpu"),
    [("cpu:gloo,cuda:rankwire", "gloo"), ("cuda:rankwire,cpu:gloo", "gloo"), ("cpu:rankwire,cuda:gloo", "rankwire")],
)
def test_each_device_gets_the_backend_that_was_named_for_it(new_group, backend, on_cpu):
    group, tensor = new_group(backend=backend), torch.tensor([2 * RANK])
    assert dist.get_backend(group) == backend
    by_gloo = torch.device("cpu" if on_cpu == "gloo" else "cuda")
    assert isinstance(group._get_backend(by_gloo), dist.ProcessGroupGloo)
    with torch.profiler.profile() as profile:
        dist.all_reduce(tensor, group=group)
        dist.barrier(group)
    assert tensor == 6
    names = {event.name for event in profile.events() if event.name.endswith(":all_reduce")}
    assert names == {f"{on_cpu}:all_reduce"}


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
            handle_of(group).check()
        dist.all_reduce(torch.ones(1), group=group)
    assert (caught.value.status, caught.value.ranks) == (rankwire.Status.TIMEOUT, (1,))


@pytest.mark.parametrize("finish", [lambda work: work.wait(), lambda work: work.get_future().wait()])
def test_a_mismatch_reaches_works_and_futures(new_group, finish):
    with pytest.raises(RuntimeError, match=r"mismatch at call #\d+: rank \d called all_reduce\(count="):
        finish(dist.all_reduce(torch.ones(4 + RANK), group=new_group(), async_op=True))


def test_a_callback_may_wait_for_an_earlier_future():
    if RANK != 0:
        dist.recv(torch.empty(1), 0)
    first, second = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    both = first.then(lambda done: done.value()[0] + second.wait()[0])
    for peer in (1, 2) if RANK == 0 else ():
        dist.send(torch.empty(1), peer)
    assert both.wait() == 6


def test_a_callbacks_collective_may_not_race_the_main_threads(new_group):
    group = new_group()
    if RANK != 0:
        dist.recv(torch.empty(1), 0)
        with contextlib.suppress(rankwire.Error):
            dist.all_reduce(torch.ones(1), group=group)
        wait_for_the_failure_of(group)
        return
    first = dist.all_reduce(torch.ones(1), group=group, async_op=True).get_future()
    chained = first.then(lambda _: dist.all_reduce(torch.ones(1), group=group))
    dist.all_reduce(torch.ones(1), group=group, async_op=True)
    for peer in (1, 2):
        dist.send(torch.empty(1), peer)
    with pytest.raises(RuntimeError, match="callback made a collective after another thread"):
        chained.wait()


def test_a_store_need_not_be_able_to_delete():
    shared = dist.PrefixStore("plain", dist.distributed_c10d._get_default_store())

    class PlainStore(dist.Store):
        def set(self, key, value):
            shared.set(key, value)

        def get(self, key):
            return shared.get(key)

        def wait(self, keys, *timeout):
            shared.wait(keys, *timeout)

    store = PlainStore()
    handle = meet(dist.PrefixStore("group", store), RANK, 3, timedelta(seconds=60), Label())
    assert handle.size() == 3
    handle.close()
