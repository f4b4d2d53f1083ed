// rw_options.independent_sends. The order without it is in calls_test.cpp, and its holds are in hold_test.cpp.
#include <csignal>

#include "comm/device/fixture.hpp"

namespace rw::test {
namespace {

bool is_waiting(const Application& gpu) {
  return gpu.device().wait(gpu.stream(), Deadline::after({})).code() == RW_ERROR_TIMEOUT;
}

void expect_blame(const Workbench& bench, rw_status status, const char* words, int culprit) {
  for (int tries = 0; tries < 30 && await_failure(bench.comm()) == RW_OK;) ++tries;
  EXPECT_EQ(rw_comm_check(bench.comm()), status);
  EXPECT_THAT(rw_last_error(bench.comm()), HasSubstr(words));
  EXPECT_THAT(culprits(bench.comm()), ElementsAre(culprit));
}

class IndependentSends : public testing::TestWithParam<Forced> {
 protected:
  /// A deadlock ends at the timeout.
  static GpuJob job(int size, const char* timeout = "10") {
    return with_independent_sends({size, GetParam().variables({{"RANKWIRE_TIMEOUT", timeout}})});
  }
};

TEST_P(IndependentSends, CrossBetweenTwoRanksAndGoRoundARingAlsoInAGraph) {
  for (const int size : {2, 3}) {
    run_on_gpus(job(size), [](Workbench& bench) {
      expect_transport(bench, GetParam().name);
      EXPECT_FINE(try_independent_sends(bench, kLargeCount));
      EXPECT_FINE(try_sends(bench, 100));
    });
  }
}

// Only the receiver asks for them, on a GPU that is small enough for that to change the channels.
TEST_P(IndependentSends, LetCollectivesPassAnEarlyReceive) {
  on_machine(job(2), [](int rank) {
    rw_options options = RW_OPTIONS_INIT;
    options.independent_sends = rank == 0 ? 1 : 0;
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, create_on_gpu(rank, &comm, options));
    with_workbench(comm, rank, [&](Workbench& bench) {
      Application side(rank);
      const Bytes message = gpu::make_operands(RW_U8, 200'000, 1, 7)[0];
      std::byte* const buffer = side.upload(rank == 0 ? Bytes(message.size()) : message);
      if (rank == 0) {
        ASSERT_RW_OK(comm, rw_recv(comm, buffer, message.size(), RW_U8, 1, side.stream()));
      }
      EXPECT_FINE(compare_sums(bench, kLargeCount));
      EXPECT_EQ(is_waiting(side), rank == 0);
      ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
      if (rank == 1) {
        ASSERT_RW_OK(comm, rw_send(comm, buffer, message.size(), RW_U8, 0, side.stream()));
      }
      EXPECT_TRUE(side.read(buffer, message.size()) == message);
    });
    rw_comm_destroy(comm);
  });
}

// Each rank makes all its sends before its first receive, and each direction takes two streams in turn.
TEST_P(IndependentSends, KeepTheOrderOfHundredsOfMessagesAcrossStreamsAndGroups) {
  run_on_gpus(job(2), [](Workbench& bench) {
    constexpr std::size_t kMessages = 300;
    rw_comm* const comm = bench.comm();
    const int rank = bench.rank();
    std::array sending = {Application(rank), Application(rank)};
    std::array receiving = {Application(rank), Application(rank)};
    const std::vector<Bytes> content = gpu::make_operands(RW_U8, 8 * kMessages, 2, 7);
    const std::byte* const in = sending[0].upload(content[rank]);
    std::byte* const out = receiving[0].upload(Bytes(8 * kMessages));
    for (std::size_t i = 0; i < kMessages; ++i) {
      rw_group_start(comm);
      if (i % 25 == 24) rw_barrier(comm, sending[i % 2].stream());
      rw_send(comm, in + 8 * i, 8, RW_U8, 1 - rank, sending[i % 2].stream());
      ASSERT_RW_OK(comm, rw_group_end(comm));
    }
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    for (std::size_t i = 0; i < kMessages; ++i) {
      ASSERT_RW_OK(comm, rw_recv(comm, out + 8 * i, 8, RW_U8, 1 - rank, receiving[i % 2].stream()));
    }
    EXPECT_TRUE(receiving[1].read(out, 8 * kMessages) == content[1 - rank]);
    sending[1].wait();
    EXPECT_RW_OK(comm, rw_comm_check(comm));
  });
}

TEST_P(IndependentSends, AreInheritedByASplitAndAwaitedByItsDestroy) {
  const SharedMoment enqueued;
  run_on_gpus(job(2), [&](Workbench& parent) {
    const int rank = parent.rank();
    Application sending(rank);
    Application receiving(rank);
    const std::vector<Bytes> content = gpu::make_operands(RW_U8, 200'000, 2, 7);
    const std::size_t bytes = content[0].size();
    const std::byte* const in = sending.upload(content[rank]);
    std::byte* const out = receiving.upload(Bytes(bytes));
    rw_comm* child = nullptr;
    ASSERT_RW_OK(parent.comm(), rw_comm_split(parent.comm(), 0, 0, &child));
    if (rank == 1) {
      enqueued.await();
      sleep_seconds(0.1);  // for rank 0 to be in its destroy
    }
    ASSERT_RW_OK(child, rw_send(child, in, bytes, RW_U8, 1 - rank, sending.stream()));
    ASSERT_RW_OK(child, rw_recv(child, out, bytes, RW_U8, 1 - rank, receiving.stream()));
    enqueued.mark();
    rw_comm_destroy(child);
    EXPECT_FALSE(is_waiting(sending) || is_waiting(receiving));
    EXPECT_TRUE(receiving.read(out, bytes) == content[1 - rank]);
  });
}

TEST_P(IndependentSends, AreWatchedWhileTheCommunicatorIsDestroyed) {
  const SharedMoment enqueued;
  on_machine(job(2), [&](int rank) {
    Application gpu(rank);
    std::byte* const out = gpu.upload(Bytes(1));
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, create_on_gpu(rank, &comm, job(2).options));
    if (rank == 0) {
      ASSERT_RW_OK(comm, rw_recv(comm, out, 1, RW_U8, 1, gpu.stream()));
      enqueued.mark();
    } else {
      enqueued.await();
      sleep_seconds(0.1);  // for rank 0 to be in its destroy
      rw_comm_abort(comm, "enough");
    }
    rw_comm_destroy(comm);
    EXPECT_FALSE(is_waiting(gpu));
  });
}

TEST_P(IndependentSends, AllEndWhenARankDiesAndOnlyItIsBlamed) {
  const SharedMoment enqueued;
  GpuJob dying = job(3);
  dying.victims = {2};
  run_on_gpus(dying, [&](Workbench& bench) {
    if (bench.rank() == 2) {
      enqueued.await();
      ::raise(SIGKILL);
    }
    const std::array sides = {Application(bench.rank()), Application(bench.rank())};
    if (bench.rank() == 0) {
      for (const int peer : {1, 2}) {
        ASSERT_RW_OK(bench.comm(),
                     rw_recv(bench.comm(), bench.memory() + peer, 1, RW_U8, peer, sides[peer - 1].stream()));
      }
      enqueued.mark();
    }
    expect_blame(bench, RW_ERROR_PEER_FAILED, "rank 2 died", 2);
    for (const Application& side : sides) side.wait();
  });
}

TEST_P(IndependentSends, ATimeoutSparesThePeerOfALaterReceive) {
  run_on_gpus(job(3, "2"), [](Workbench& bench) {
    const Application side(bench.rank());
    if (bench.rank() == 0) {
      ASSERT_RW_OK(bench.comm(), rw_recv(bench.comm(), bench.memory(), 1, RW_U8, 2, side.stream()));
      sleep_seconds(1);
      ASSERT_RW_OK(bench.comm(), rw_recv(bench.comm(), bench.memory() + 1, 1, RW_U8, 1, bench.stream()));
    }
    expect_blame(bench, RW_ERROR_TIMEOUT, "recv 1 on the GPU waited 2 s for rank 2", 2);
  });
}

INSTANTIATE_TEST_SUITE_P(Paths, IndependentSends, testing::Values(kBoth, kProxy), name_of_path);

}  // namespace
}  // namespace rw::test
