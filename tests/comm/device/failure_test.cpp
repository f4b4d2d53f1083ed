#include <csignal>

#include "comm/device/fixture.hpp"

namespace rw::test {
namespace {

/// Only the stream's end is awaited: nothing on the host helps the kernel out.
void expect_failure(const Workbench& bench, rw_status status, const testing::Matcher<std::string>& message) {
  static_cast<void>(bench.device().wait(bench.stream(), Deadline::after(std::chrono::seconds(30))));
  EXPECT_NE(bench.device().wait(bench.stream(), Deadline::after({})).code(), RW_ERROR_TIMEOUT) << "the stream hangs";
  for (int tries = 0; tries < 30 && await_failure(bench.comm()) == RW_OK;) ++tries;
  EXPECT_EQ(rw_comm_check(bench.comm()), status);
  EXPECT_THAT(rw_last_error(bench.comm()), message);
  EXPECT_EQ(sum(bench), status) << "a failure is final";
}

std::uint64_t failed_call(const rw_comm* comm) {
  rw_failure failure{};
  failure.struct_size = sizeof failure;
  rw_comm_failure(comm, &failure);
  return failure.call;
}

class DeviceFailure : public testing::TestWithParam<Forced> {
 protected:
  static bool is_nccl() { return GetParam().name == std::string_view("nccl"); }
};

TEST_P(DeviceFailure, AMissingRankEndsTheWaitAtTheDeadline) {
  run_on_gpus({3, GetParam().variables({{"RANKWIRE_TIMEOUT", "2"}})}, [](Workbench& bench) {
    for (int call = 0; call < (bench.rank() == 1 ? 2 : 3); ++call) ASSERT_RW_OK(bench.comm(), sum(bench));
    expect_failure(bench, RW_ERROR_TIMEOUT,
                   HasSubstr(is_nccl() ? "all_reduce 3 in NCCL waited 2 s for rank 1"
                                       : "all_reduce 3 on the GPU waited 2 s for rank 1"));
    EXPECT_EQ(failed_call(bench.comm()), 3U);
    EXPECT_EQ(culprits(bench.comm()), std::vector{1});
  });
}

TEST_P(DeviceFailure, AnAbortOnOneRankReleasesTheOthersStreams) {
  const SharedMoment enqueued;
  run_on_gpus({2, GetParam().variables()}, [&](Workbench& bench) {
    if (bench.rank() == 0) {
      ASSERT_RW_OK(bench.comm(), sum(bench));
      enqueued.mark();
    } else {
      enqueued.await();
      rw_comm_abort(bench.comm(), "enough");
    }
    expect_failure(
        bench, RW_ERROR_ABORTED,
        testing::MatchesRegex("rank 1 aborted the communicator: enough \\(rank 1 is process [0-9]+ on [^ ]+\\)"));
  });
}

TEST_P(DeviceFailure, ADeadRankIsNamed) {
  const SharedMoment enqueued;
  run_on_gpus({.size = 2, .variables = GetParam().variables(), .victims = {1}}, [&](Workbench& bench) {
    if (bench.rank() == 1) {
      enqueued.await();
      ::raise(SIGKILL);
    }
    ASSERT_RW_OK(bench.comm(), sum(bench));
    enqueued.mark();
    expect_failure(bench, RW_ERROR_PEER_FAILED, HasSubstr("rank 1 died"));
  });
}

TEST_P(DeviceFailure, DifferentCallsAreAMismatch) {
  run_on_gpus({2, GetParam().variables()}, [](Workbench& bench) {
    rw_all_reduce(bench.comm(), bench.memory(), bench.memory(), 100, RW_F32, bench.rank() == 0 ? RW_SUM : RW_MAX,
                  bench.stream());
    expect_failure(bench, RW_ERROR_MISMATCH, testing::_);
    EXPECT_THAT(culprits(bench.comm()), ElementsAre(0, 1));
  });
}

TEST_P(DeviceFailure, AGraphThatOverlapsAnotherCallFails) {
  for (const bool receives : {false, true}) {
    if (receives && is_nccl()) continue;  // It takes that call whole, and orders the launches itself.
    run_on_gpus({2, GetParam().variables({{"RANKWIRE_TIMEOUT", "10"}})}, [&](Workbench& bench) {
      const Application other(bench.rank());
      const auto call = [&] {
        return receives ? rw_recv(bench.comm(), bench.memory(), 9, RW_F32, 1 - bench.rank(), bench.stream())
                        : sum(bench);
      };
      const gpu::Graph graph = must(bench.capture(call));
      if (bench.rank() == 0) {
        must(bench.launch(graph, other.stream()));
        call();
        other.wait();
      }
      expect_failure(bench, RW_ERROR_MISMATCH, HasSubstr("rank 0: a launch of a graph overlapped another call"));
      EXPECT_THAT(culprits(bench.comm()), ElementsAre(0));
    });
  }
}

// Staged mailboxes fail as those of peers do.
INSTANTIATE_TEST_SUITE_P(Paths, DeviceFailure, testing::Values(kPeer, kNccl, kProxy), name_of_path);

// The host's log of calls cannot see either of these.
TEST(DeviceMismatch, TheKernelsFindCountsThatDifferBetweenTwoSides) {
  run_on_gpus({2, kPeer.variables()}, [](Workbench& bench) {
    bench.rank() == 0 ? rw_send(bench.comm(), bench.memory(), 10, RW_F32, 1, bench.stream())
                      : rw_recv(bench.comm(), bench.memory(), 11, RW_F32, 0, bench.stream());
    expect_failure(bench, RW_ERROR_MISMATCH, HasSubstr("1 on the GPU differs"));
  });
  run_on_gpus({2, kPeer.variables()}, [](Workbench& bench) {
    const std::size_t sent[] = {4, 4};
    const std::size_t received[] = {4, bench.rank() == 0 ? 5U : 4U};
    rw_all_to_all_v(bench.comm(), bench.memory(), sent, nullptr, bench.memory() + 256, received, nullptr, RW_F32,
                    bench.stream());
    expect_failure(bench, RW_ERROR_MISMATCH, HasSubstr("rank 0: all_to_all_v 1 on the GPU differs"));
  });
}

// Unordered launches may start in either order, and the rank on which they do not overlap must not succeed.
TEST(DeviceMismatch, GraphsThatAreAlikeDoNotStandInForEachOther) {
  const std::vector<std::function<rw_status(const Workbench&)>> kinds = {
      [](auto& bench) { return sum(bench); },
      [](auto& bench) {
        return rw_broadcast(bench.comm(), bench.memory(), bench.memory(), 9, RW_F32, 0, bench.stream());
      },
      [](auto& bench) {
        return bench.rank() == 0 ? rw_send(bench.comm(), bench.memory(), 9, RW_F32, 1, bench.stream())
                                 : rw_recv(bench.comm(), bench.memory(), 9, RW_F32, 0, bench.stream());
      }};
  for (const auto& call : kinds) {
    run_on_gpus({2, kPeer.variables()}, [&](Workbench& bench) {
      const gpu::Graph first = must(bench.capture([&] { return call(bench); }));
      const gpu::Graph second = must(bench.capture([&] { return call(bench); }));
      must(bench.launch(bench.rank() == 0 ? first : second, bench.stream()));
      ASSERT_NE(bench.finish().code(), RW_OK);
      expect_failure(bench, RW_ERROR_MISMATCH, HasSubstr("root or order"));
    });
  }
}

TEST(DeviceLoss, AGpuThatIsLostUnderEnqueuedWorkIsNamed) {
  run_on_gpus({3}, [](Workbench& bench) {
    if (bench.rank() != 0) sum(bench);
    if (bench.rank() == 2) fake_cuda::lose(2);
    expect_failure(bench, RW_ERROR_SYSTEM, HasSubstr("rank 2 cannot use GPU 2: cuEventQuery failed"));
    EXPECT_THAT(culprits(bench.comm()), ElementsAre(2));
  });
}

TEST(DeviceLoss, AGpuThatIsLostBetweenCallsIsNamed) {
  run_on_gpus({2}, [](Workbench& bench) {
    if (bench.rank() == 1) fake_cuda::lose(1);
    sum(bench);
    expect_failure(bench, RW_ERROR_SYSTEM, HasSubstr("rank 1 cannot use GPU 1"));
  });
}

TEST(DeviceLoss, AnErrorInNcclsBackgroundEndsTheCommunicator) {
  run_on_gpus({2, {{"RANKWIRE_TRANSPORT", "nccl"}}}, [](Workbench& bench) {
    if (bench.rank() == 0) sum(bench);
    if (bench.rank() == 1) fake_nccl::behaviour().has_remote_error = true;
    expect_failure(bench, RW_ERROR_LINK, HasSubstr("rank 1: NCCL failed: remote process exited"));
  });
}

TEST(DeviceLeaving, ARankKeepsItsMailboxesWhileAPeerMayWriteToThem) {
  const SharedMoment left;
  on_machine({2}, [&](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, create_on_gpu(rank, &comm));
    if (rank == 1) left.await();
    EXPECT_RW_OK(comm, rw_comm_check(comm));
    rw_comm_destroy(comm);
    left.mark();
    if (rank == 0) {
      EXPECT_GT(fake_cuda::live_objects(), 0);
    }
  });
}

}  // namespace
}  // namespace rw::test
