import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from job import NEXT, PREVIOUS, RANK, data, same

LARGER_THAN_A_LINK_HOLDS = 3_000_000


@pytest.mark.parametrize("dtype", [torch.float32, torch.bool, torch.int16, torch.complex64])
def test_send_and_recv(dtype):
    if RANK == 0:
        dist.send(data(0, 3, 4, dtype=dtype).t(), 2, tag=7)
    elif RANK == 2:
        got = torch.empty(3, 4, dtype=dtype).t()
        assert dist.recv(got, 0, tag=7) == 0
        same(got, data(0, 3, 4, dtype=dtype).t())


def test_a_batch_goes_both_ways_round_a_ring():
    own = data(RANK, LARGER_THAN_A_LINK_HOLDS)
    got = {peer: torch.empty_like(own) for peer in (NEXT, PREVIOUS)}
    sends = [dist.P2POp(dist.isend, own, peer) for peer in got]
    for work in dist.batch_isend_irecv(sends + [dist.P2POp(dist.irecv, got[peer], peer) for peer in got]):
        work.wait()
    same(got, {peer: data(peer, LARGER_THAN_A_LINK_HOLDS) for peer in got})


def test_objects():
    if RANK == 1:
        dist.send_object_list(["text", {1: 2}], 0)
    elif RANK == 0:
        got = [None, None]
        dist.recv_object_list(got, 1)
        assert got == ["text", {1: 2}]


def test_a_wait_that_times_out_can_be_repeated():
    got = torch.empty(3)
    work = dist.irecv(got, PREVIOUS)
    with pytest.raises(TimeoutError):
        work.wait(timedelta(milliseconds=20))
    dist.barrier()
    dist.send(data(RANK, 3), NEXT)
    work.wait()
    same(got, data(PREVIOUS, 3))


def test_a_message_with_another_tag_is_an_error():
    sent = dist.isend(torch.ones(1), NEXT, tag=1)
    with pytest.raises(RuntimeError, match="tag 2 got the message with tag 1"):
        dist.recv(torch.ones(1), PREVIOUS, tag=2)
    sent.wait()


def test_a_thread_that_waits_for_a_message_does_not_hold_up_a_send():
    got = torch.empty(3)
    listener = threading.Thread(target=dist.irecv(got, PREVIOUS).wait)
    listener.start()
    time.sleep(0.1)
    dist.send(data(RANK, 3), NEXT)
    listener.join()
    same(got, data(PREVIOUS, 3))


def test_destroying_a_group_gives_up_on_an_open_receive():
    group = dist.new_group(timeout=timedelta(seconds=60))
    work = dist.irecv(torch.empty(1), PREVIOUS, group=group)
    dist.destroy_process_group(group)
    assert "nobody had answered" in str(work.exception())
