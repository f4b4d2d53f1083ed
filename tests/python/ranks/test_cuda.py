"""Two ranks with contiguous tensors on fake GPUs. Copies and futures on a GPU need the real torch.cuda."""

import contextlib
import itertools
import threading
import time
import weakref

import fake_torch_cuda as gpu
import pytest
import torch
import torch.distributed as dist
from interrupts import AlarmError, interrupted
from job import NEXT, RANK, data, same
from rankwire.torch.calls import Calls
from rankwire.torch.communicators import Communicators
from rankwire.torch.meeting import Label

SUM = data(0, 1000) + data(1, 1000)


@pytest.fixture(autouse=True)
def fake(monkeypatch):
    gpu.install(monkeypatch)


def finished(tensor):
    torch.cuda.synchronize()
    return gpu.on_host(tensor)


def test_collectives_on_the_default_stream():
    whole, half = gpu.on_gpu(data(RANK, 1000)), gpu.on_gpu(torch.zeros(500))
    dist.reduce_scatter_tensor(half, whole)
    dist.all_gather_into_tensor(whole, half)
    dist.all_reduce(whole)
    dist.broadcast(half, 1)
    same([finished(whole), finished(half)], [2 * SUM, SUM[500:]])


@contextlib.contextmanager
def before_rank_1_calls():
    """Rank 0 must get through the block without rank 1, which runs it only then."""
    if RANK == 1:
        dist.recv(torch.empty(1), 0)
    yield
    if RANK == 0:
        dist.send(torch.empty(1), 1)


def test_a_call_that_is_awaited_is_on_the_current_stream():
    tensor, side = gpu.on_gpu(data(RANK, 1000)), gpu.Stream()
    with before_rank_1_calls():
        with gpu.stream(side):
            dist.all_reduce(tensor)
        assert RANK == 1 or (not side.query() and torch.cuda.current_stream().query())
    side.synchronize()
    same(gpu.on_host(tensor), SUM)


def test_an_async_call_leaves_the_current_stream_free_until_its_wait():
    tensor = gpu.on_gpu(data(RANK, 1000))
    with before_rank_1_calls():
        work = dist.all_reduce(tensor, async_op=True)
        torch.cuda.synchronize()
        work.wait()
        assert RANK == 1 or not (work.is_completed() or torch.cuda.current_stream().query() or tensor.used_on.query())
    same(finished(tensor), SUM)


def test_an_async_call_waits_for_what_the_current_stream_holds():
    tensor = gpu.on_gpu(data(RANK, 1000))
    if RANK == 0:
        dist.recv(tensor, 1)
        dist.all_reduce(tensor, async_op=True).wait()
    else:
        work = dist.all_reduce(tensor, async_op=True)
        time.sleep(0.2)
        assert not work.is_completed()
        dist.send(gpu.on_gpu(data(7, 1000)), 0)
        work.wait()
    same(finished(tensor), data(7, 1000) + data(1, 1000))


def test_a_premultiplied_sum_with_a_factor_on_the_gpu():
    tensor = gpu.on_gpu(data(RANK, 1000))
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(gpu.on_gpu(torch.tensor([RANK + 2.0]))))
    same(finished(tensor), 2 * data(0, 1000) + 3 * data(1, 1000))


def test_sends_start_at_once_however_many():
    if RANK == 0:
        works = [dist.isend(gpu.on_gpu(data(number, 10)), 1) for number in range(200)]
        dist.recv(torch.empty(1), 1)
        works[-1].wait()
        return
    got = gpu.on_gpu(torch.zeros(10))
    for number in range(200):
        dist.recv(got, 0)
        same(finished(got), data(number, 10))
    dist.send(torch.empty(1), 0)


def test_a_receive_may_be_posted_before_a_collective_that_its_send_follows():
    tensor, got = gpu.on_gpu(data(RANK, 1000)), gpu.on_gpu(torch.zeros(1000))
    work = dist.irecv(got, 1) if RANK == 0 else None
    dist.all_reduce(tensor)
    finished(tensor)
    (work or dist.isend(tensor, 0)).wait()
    same(finished(got if RANK == 0 else tensor), SUM)


def test_a_rank_may_send_to_itself():
    got = gpu.on_gpu(torch.zeros(10))
    for work in [dist.isend(gpu.on_gpu(data(RANK, 10)), RANK), dist.irecv(got, RANK)]:
        work.wait()
    same(finished(got), data(RANK, 10))


@pytest.mark.parametrize(
    ("name", "value"), [("CUDA_DEVICE_MAX_CONNECTIONS", "1")] + [("RANKWIRE_TRANSPORT", "nccl")] * gpu.HAS_NCCL
)
def test_messages_that_could_block_each_other_start_together_as_their_batch_ends(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    group, own, got = dist.new_group(), gpu.on_gpu(data(RANK, 3_000_000)), gpu.on_gpu(torch.zeros(3_000_000))
    dist.all_reduce(gpu.on_gpu(torch.ones(1)), group=group)
    for work in [dist.isend(own, NEXT, group), dist.irecv(got, NEXT, group)]:
        work.wait()
    same(finished(got), data(NEXT, 3_000_000))

    gpu.on_host(got).zero_()
    works = dist.batch_isend_irecv([dist.P2POp(dist.isend, own, NEXT, group), dist.P2POp(dist.irecv, got, NEXT, group)])
    got.used_on.synchronize()
    same(gpu.on_host(got), data(NEXT, 3_000_000))
    for work in works:
        work.wait()
    dist.destroy_process_group(group)


def test_another_thread_does_not_cut_a_batch_in_two():
    own, got = gpu.on_gpu(data(RANK, 10)), gpu.on_gpu(torch.zeros(10))
    earlier = dist.all_reduce(gpu.on_gpu(torch.ones(1)), async_op=True)
    with dist._coalescing_manager(None, gpu.DEVICE, async_ops=True) as manager:
        dist.irecv(got, NEXT)
        thread = threading.Thread(target=earlier.is_completed)
        thread.start()
        thread.join()
        dist.isend(own, NEXT)
    manager.wait()
    same(finished(got), data(NEXT, 10))


def test_a_call_that_the_gpu_has_yet_to_run_leaves_its_tensor_to_the_allocator():
    with before_rank_1_calls():
        tensor = gpu.on_gpu(torch.ones(1))
        dist.all_reduce(tensor)
        dropped = weakref.ref(tensor)
        del tensor
        assert dropped() is None
    torch.cuda.synchronize()


def test_in_gloos_place_the_gpus_tensors_pass_through_the_host():
    store = dist.PrefixStore("through host", dist.distributed_c10d._get_default_store())
    calls = Calls(Communicators(store, RANK, 2, dist.default_pg_timeout, replaces_gloo=True, label=Label()))
    place = gpu.on_gpu if RANK == 1 else torch.clone
    tensor, gathered = place(data(RANK, 1000)), [place(torch.zeros(500)) for _ in range(2)]
    calls.allreduce([tensor], dist.AllreduceOptions()).wait()
    calls.allgather([gathered], [place(data(RANK, 500))], dist.distributed_c10d.AllgatherOptions()).wait()
    same([gpu.on_host(each) for each in (tensor, *gathered)], [SUM, data(0, 500), data(1, 500)])
    assert calls.communicators.device is None
    calls.shutdown()


def test_a_threads_calls_on_the_cpu_keep_an_order_of_their_own():
    """As those of dcp.async_save do, beside training."""
    on_cpu, on_gpu = data(RANK, 1000), gpu.on_gpu(data(RANK, 1000))
    calls = [lambda: dist.broadcast(on_cpu, 0, async_op=True), lambda: dist.all_reduce(on_gpu, async_op=True)]
    for work in [call() for call in (calls if RANK == 0 else reversed(calls))]:
        work.wait()
    same([on_cpu, finished(on_gpu)], [data(0, 1000), SUM])


def test_a_group_may_leave_the_cpu_to_gloo():
    group, on_cpu, on_gpu = (
        dist.new_group(backend="cpu:gloo,cuda:rankwire"),
        data(RANK, 1000),
        gpu.on_gpu(data(RANK, 1000)),
    )
    dist.all_reduce(on_cpu, group=group)
    # The dispatcher would see through the fake tensor.
    group._get_backend(gpu.DEVICE).allreduce([on_gpu], dist.AllreduceOptions()).wait()
    same([on_cpu, finished(on_gpu)], [SUM, SUM])
    assert on_gpu.used_on is not None
    dist.destroy_process_group(group)


def test_both_ranks_may_send_before_they_receive():
    own, got = gpu.on_gpu(data(RANK, 3_000_000)), gpu.on_gpu(torch.zeros(3_000_000))
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, own, NEXT), dist.P2POp(dist.irecv, got, NEXT)]):
        work.wait()
    same(finished(got), data(NEXT, 3_000_000))


@pytest.mark.parametrize("peer", [NEXT, RANK], ids=["started", "held"])
def test_a_wait_that_was_interrupted_can_be_repeated(peer):
    own, got = gpu.on_gpu(data(RANK, 10)), gpu.on_gpu(torch.zeros(10))
    for place in itertools.count():
        finished(got).zero_()
        works = [dist.isend(own, peer), dist.irecv(got, peer)]
        was_hit = interrupted(place, AlarmError, works[1].wait)
        works[1].wait()
        same(finished(got), data(peer, 10))
        if not was_hit:
            break


def test_a_call_takes_one_device():
    with pytest.raises(ValueError, match="on one device"):
        dist.all_gather_into_tensor(gpu.on_gpu(torch.zeros(2)), torch.zeros(1))
