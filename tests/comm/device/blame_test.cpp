// Whom a timeout on a GPU names.
#include "comm/device/fixture.hpp"
#include "observer/client.hpp"
#include "observer/picture.hpp"

namespace rw::test {
namespace {

class DeviceBlame : public testing::TestWithParam<Forced> {
 protected:
  static GpuJob job(int size) { return {size, GetParam().variables({{"RANKWIRE_TIMEOUT", "2"}})}; }

  static void expect_blame(rw_comm* comm, const std::vector<int>& at_fault, const char* words) {
    for (int tries = 0; tries < 30 && await_failure(comm) == RW_OK;) ++tries;
    EXPECT_EQ(rw_comm_check(comm), RW_ERROR_TIMEOUT);
    EXPECT_EQ(culprits(comm), at_fault) << rw_last_error(comm);
    EXPECT_THAT(rw_last_error(comm), HasSubstr(words));
  }

  static rw_status receive(const Workbench& bench, int peer, void* stream) {
    return rw_recv(bench.comm(), bench.memory(), 1, RW_U8, peer, stream);
  }
};

// Rank 0's deadline comes first, and the rank that it waits for is only a victim.
TEST_P(DeviceBlame, FollowsAChainOfReceivesToItsEnd) {
  run_on_gpus(job(4), [](Workbench& bench) {
    sleep_seconds(bench.rank() == 0 ? 0 : 0.5);
    if (bench.rank() < 3) receive(bench, bench.rank() + 1, bench.stream());
    expect_blame(bench.comm(), {3}, "rank 3 is alive, but its GPU has not reached the call");
  });
}

// Rank 1 has finished its own exchange, and is idle.
TEST_P(DeviceBlame, SparesThePeerOfAGroupThatHasDoneItsPart) {
  run_on_gpus(job(4), [](Workbench& bench) {
    if (bench.rank() != 3) {
      rw_send_recv(bench.comm(), bench.memory(), 1, bench.rank() + 1, bench.memory() + 1, 1, (bench.rank() + 3) % 4,
                   RW_U8, bench.stream());
    }
    expect_blame(bench.comm(), {3}, "rank 3 is alive");
  });
}

TEST_P(DeviceBlame, FollowsARankThatWaitsOnTheHost) {
  run_on_gpus(job(3), [](Workbench& bench) {
    char byte = 0;
    sleep_seconds(bench.rank() == 0 ? 0 : 0.5);
    if (bench.rank() == 0) receive(bench, 1, bench.stream());
    if (bench.rank() == 1) rw_recv(bench.comm(), &byte, 1, RW_U8, 2, nullptr);
    expect_blame(bench.comm(), {2}, "rank 2");
  });
}

// Every rank has made the call, but rank 1's stream is busy with something else.
TEST_P(DeviceBlame, NamesTheRankWhoseStreamIsStuckBeforeTheCall) {
  run_on_gpus(job(3), [](Workbench& bench) {
    const vendor::cuda::CudaScope scope = bench.device().enter();
    if (bench.rank() == 1) fake_cuda::enqueue(bench.stream(), [] { sleep_seconds(2.5); });
    sum(bench);
    expect_blame(bench.comm(), {1}, "rank 1 is alive, but its GPU has not reached the call");
  });
}

TEST_P(DeviceBlame, NamesTheRankThatDoesNotLaunchItsGraph) {
  run_on_gpus(job(3), [](Workbench& bench) {
    const gpu::Graph graph = must(bench.capture([&] { return sum(bench); }));
    for (int i = 0; i < (bench.rank() == 2 ? 1 : 2); ++i) must(bench.launch(graph, bench.stream()));
    expect_blame(bench.comm(), {2}, "rank 2 is alive");
    static_cast<void>(bench.finish());
  });
}

TEST_P(DeviceBlame, NamesBothRanksOfADeadlockAndNotTheirVictim) {
  run_on_gpus(job(3), [](Workbench& bench) {
    sleep_seconds(bench.rank() == 0 ? 0 : 0.5);
    receive(bench, bench.rank() == 1 ? 2 : 1, bench.stream());
    expect_blame(bench.comm(), {1, 2}, "the ranks wait for each other");
  });
}

// Rank 1's stream is held up in a group that it shares with rank 2.
TEST_P(DeviceBlame, FollowsAWaitIntoAnotherCommunicator) {
  run_on_gpus(job(3), [](Workbench& bench) {
    rw_comm* pair = nullptr;
    ASSERT_RW_OK(bench.comm(), rw_comm_split(bench.comm(), bench.rank() == 0 ? 0 : 1, 0, &pair));
    ASSERT_RW_OK(pair, rw_barrier(pair, bench.stream()));
    EXPECT_FINE(bench.finish());
    sleep_seconds(bench.rank() == 0 ? 0 : 0.7);
    if (bench.rank() == 0) receive(bench, 1, bench.stream());
    if (bench.rank() == 1) rw_barrier(pair, bench.stream());
    expect_blame(bench.comm(), {2}, "rank 2");
    rw_comm_destroy(pair);
  });
}

// Rank 1 has served rank 0, and has left.
TEST_P(DeviceBlame, SparesThePeerOfAGroupThatHasDoneItsPartAndLeft) {
  on_machine(job(3), [](int rank) {
    rw_comm* made = nullptr;
    ASSERT_RW_OK(nullptr, create_on_gpu(rank, &made));
    const Comm comm(made, rw_comm_destroy);
    const Application application(rank);
    Workbench bench = must(Workbench::create(made, application.device(), 4096));
    if (rank == 0) rw_send_recv(made, bench.memory(), 1, 1, bench.memory() + 1, 1, 2, RW_U8, bench.stream());
    if (rank != 1) return expect_blame(made, {2}, "rank 2 is alive");
    receive(bench, 0, bench.stream());
    EXPECT_FINE(bench.finish());
    sleep_seconds(0.1);
  });
}

// The kernel's own deadline would come after 4 s.
TEST_P(DeviceBlame, WaitsThroughAPauseAndForALateRank) {
  run_on_gpus({2, GetParam().variables({{"RANKWIRE_TIMEOUT", "1"}, {"RANKWIRE_LATE", "warn"}})}, [](Workbench& bench) {
    pause_this_process(0.3, 1.5);
    if (bench.rank() == 1) sleep_seconds(4.5);
    EXPECT_RW_OK(bench.comm(), sum(bench));
    const vendor::cuda::CudaScope scope = bench.device().enter();
    EXPECT_FINE(bench.device().wait(static_cast<CUstream>(bench.stream()), Deadline::after(std::chrono::seconds(20))));
    EXPECT_RW_OK(bench.comm(), rw_comm_check(bench.comm()));
  });
}

observer::Survey own_survey() {
  for (Result<observer::Survey>& survey : observer::survey_jobs()) {
    if (survey.ok() && survey->roster.ranks[0].pid == ::getpid()) return std::move(*survey);
  }
  throw std::runtime_error("the job was not found");
}

// The fake GPU polls so slowly that a kernel shows its wait only after some 40 ms.
TEST_P(DeviceBlame, ShowsALateRankAndThenAStalledOneToStatus) {
  const SharedMoment asked;
  run_on_gpus({3, GetParam().variables()}, [&](Workbench& bench) {
    for (int step = 0; step < 24; ++step) {
      sleep_seconds(bench.rank() == 2 ? 0.25 : 0.05);
      sum(bench);
      EXPECT_FINE(bench.finish());
    }
    if (bench.rank() == 2) asked.await();
    sum(bench);
    if (bench.rank() == 0) {
      EXPECT_THAT(find_late_ranks(observer::Picture(own_survey())),
                  ElementsAre(testing::Field(&observer::LateRank::rank, 2)));
      sleep_seconds(1.3);
      EXPECT_THAT(
          find_holdups(observer::Picture(own_survey()), 1),
          ElementsAre(testing::Field(&observer::Holdup::message,
                                     testing::ContainsRegex("all_reduce 25 .* for rank 2 .* outside any call"))));
      asked.mark();
    }
    EXPECT_FINE(bench.finish());
  });
}

INSTANTIATE_TEST_SUITE_P(Paths, DeviceBlame, testing::Values(kPeer, kNccl), name_of_path);

}  // namespace
}  // namespace rw::test
