"""Two ranks with contiguous tensors on fake GPUs. Copies and futures on a GPU need the real torch.cuda."""

import itertools

import fake_torch_cuda as gpu
import pytest
import torch
import torch.distributed as dist
from interrupts import AlarmError, interrupted
from job import NEXT, RANK, data, same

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


def test_a_call_is_on_the_current_stream_and_a_wait_holds_up_another():
    tensor, side, go = gpu.on_gpu(data(RANK, 1000)), gpu.Stream(), torch.zeros(1)
    if RANK == 1:
        dist.recv(go, 0)
    with gpu.stream(side):
        work = dist.all_reduce(tensor, async_op=True)
    if RANK == 0:
        assert not side.query() and torch.cuda.current_stream().query()
    work.wait()
    if RANK == 0:
        assert not work.is_completed() and not torch.cuda.current_stream().query()
        dist.send(go, 1)
    same(finished(tensor), SUM)


def test_both_ranks_may_send_before_they_receive():
    own, got = gpu.on_gpu(data(RANK, 3_000_000)), gpu.on_gpu(torch.zeros(3_000_000))
    for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, own, NEXT), dist.P2POp(dist.irecv, got, NEXT)]):
        work.wait()
    same(finished(got), data(NEXT, 3_000_000))


def test_a_wait_that_was_interrupted_can_be_repeated():
    own, got = gpu.on_gpu(data(RANK, 10)), gpu.on_gpu(torch.zeros(10))
    for place in itertools.count():
        finished(got).zero_()
        works = [dist.isend(own, NEXT), dist.irecv(got, NEXT)]
        was_hit = interrupted(place, AlarmError, works[1].wait)
        works[1].wait()
        same(finished(got), data(NEXT, 10))
        if not was_hit:
            break


def test_a_call_takes_one_device():
    with pytest.raises(ValueError, match="on one device"):
        dist.all_gather_into_tensor(gpu.on_gpu(torch.zeros(2)), torch.zeros(1))
