#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "dropin/fixture.hpp"

namespace rw::test {
namespace {

std::string await_last_error(const char* words) {
  const Deadline deadline = Deadline::after(std::chrono::seconds(10));
  while (!testing::Value(ncclGetLastError(nullptr), HasSubstr(words)) && !deadline.passed()) sleep_seconds(0.01);
  return ncclGetLastError(nullptr);
}

std::string status_of_jobs() {
  const ScratchDirectory directory;
  EXPECT_NE(std::system(fmt::format("'{}' status >'{}/out'", PROGRAM, directory.path()).c_str()), -1);
  return directory.read("/out");
}

void give_up(Client& client) { check(ncclCommAbort(std::exchange(client.comm, nullptr))); }

TEST(DropIn, NamesARankThatDiesInNcclsCalls) {
  const auto log = run_clients({.size = 3, .victims = {1}, .machine = "nvswitch"}, [](Client& client) {
    client.sum(kSmall);
    if (client.rank == 1) ::raise(SIGKILL);
    check(client.start_sum(kSmall, client.stream));
    EXPECT_THAT(await_last_error("died"), HasSubstr("rank 1 died"));
    sleep_seconds(1.3);
    ncclResult_t state = ncclInProgress;
    check(ncclCommGetAsyncError(client.comm, &state));
    EXPECT_EQ(state, ncclSuccess) << "what becomes of NCCL's calls is NCCL's to say";
    give_up(client);
  });
  EXPECT_THAT(log, AllOf(testing::SizeIs(2), Each(HasSubstr("rank 1 died"))));
}

TEST(DropIn, NamesARankThatMakesADifferentCall) {
  const auto log =
      run_clients({.size = 2, .variables = {{"FAKE_NCCL_IS_IDLE", "1"}}, .machine = "nvswitch"}, [](Client& client) {
        check(client.start_sum(kSmall + client.rank, client.stream));
        EXPECT_THAT(await_last_error("mismatch"), HasSubstr("rank 1 called all_reduce(count=101, type=f32, op=sum)"));
        sleep_seconds(0.3);
      });
  EXPECT_THAT(log, Contains(HasSubstr("rank 0 called all_reduce(count=100")));
}

TEST(DropIn, NamesALateRankInAWarningAndInStatus) {
  const SharedMoment asked;
  const auto log = run_clients(
      {.size = 3, .variables = {{"RANKWIRE_WARN_AFTER", "1"}, {"RANKWIRE_TIMEOUT", "2"}}, .machine = "nvswitch"},
      [&](Client& client) {
        client.sum(kSmall);
        if (client.rank == 2) asked.await();
        check(client.start_sum(kSmall, client.stream));
        if (client.rank == 0) {
          sleep_seconds(6);
          EXPECT_THAT(status_of_jobs(), testing::ContainsRegex("in all_reduce 2 in NCCL of world for rank 2 "));
          asked.mark();
        }
        client.expect_sum();
      });
  EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("for rank 2 "), HasSubstr("alive and outside any call"))));
}

TEST(DropIn, FollowsAPipelinesReceivesToTheStageThatIsLate) {
  const auto log = run_clients({3, {{"RANKWIRE_WARN_AFTER", "0.5"}}}, [](Client& client) {
    std::byte* const buffer = client.upload(floats(1, client.rank));
    sleep_seconds(client.rank == 0 ? 2.5 : 0);
    if (client.rank > 0) check(ncclRecv(buffer, 1, ncclFloat, client.rank - 1, client.comm, client.stream));
    if (client.rank < 2) check(ncclSend(buffer, 1, ncclFloat, client.rank + 1, client.comm, client.stream));
    EXPECT_EQ(client.read(buffer, 4), floats(1, 0));
  });
  EXPECT_THAT(log, ElementsAre(AllOf(HasSubstr("2 ranks have waited"), HasSubstr("for rank 0 "))));
}

TEST(DropIn, OurKernelsWaitForALateRankPastTheTimeout) {
  run_clients({2, {{"RANKWIRE_TIMEOUT", "2"}}}, [](Client& client) {
    sleep_seconds(client.rank * 2.8);
    EXPECT_EQ(who_sums(client, kSmall), kByUs);
  });
}

TEST(DropIn, ARankMayExitOrAbortOnceItsWorkIsDone) {
  for (const Variables& variables : {Variables(), alone()}) {
    const auto log = run_clients({3, variables}, [](Client& client) {
      client.sum(kSmall);
      if (client.rank == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
      if (client.rank == 1) return std::thread([&] { give_up(client); }).join();
      sleep_seconds(1.5);
      ncclResult_t state = ncclInProgress;
      check(ncclCommGetAsyncError(client.comm, &state));
      EXPECT_EQ(state, ncclSuccess);
      EXPECT_STREQ(ncclGetLastError(client.comm), "");
    });
    EXPECT_THAT(log, IsEmpty());
  }
}

TEST(DropIn, TwoRanksGoOnSendingAfterAThirdHasGone) {
  for (const Variables& variables : {Variables(), alone()}) {
    run_clients({3, variables}, [](Client& client) {
      client.sum(kSmall);
      if (client.rank == 2) ::_exit(0);
      sleep_seconds(0.4);
      std::byte* const buffer = client.upload(floats(kSmall, client.rank));
      check(client.rank == 1 ? ncclSend(buffer, kSmall, ncclFloat, 0, client.comm, client.stream)
                             : ncclRecv(buffer, kSmall, ncclFloat, 1, client.comm, client.stream));
      EXPECT_EQ(client.read(buffer, 4 * kSmall), floats(kSmall, 1));
    });
  }
}

// As in vLLM, the work is a graph's, and nobody asks for errors.
TEST(DropIn, EndsTheProcessBeforeItsStreamUsesTheOutputOfAFailedKernel) {
  for (const auto& [variables, end] : {std::pair(Variables(), SIGKILL), {alone(), SIGKILL}, {Variables(), 0}}) {
    const SharedId id;
    const SharedMoment launched;
    const auto log = on_machine({2, variables, {1}}, [&, end = end](int rank) {
      if (const pid_t child = rank == 0 ? ::fork() : 0) {
        int status = 0;
        ::waitpid(child, &status, 0);
        EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == 1) << status;
        return;
      }
      ::alarm(30);
      Client client(rank, 2, rank);
      const vendor::cuda::CudaScope scope = client.enter();
      check(ncclCommInitRank(&client.comm, 2, id.get(rank), rank));
      std::byte* const buffer = client.upload(floats(kSmall, 1));
      CUgraphExec graph = client.capture(
          [&] { check(ncclAllReduce(buffer, buffer, kSmall, ncclFloat, ncclSum, client.comm, client.stream)); });
      if (rank == 1) {
        launched.await();
        ::raise(end);
        std::exit(0);  // NOLINT(concurrency-mt-unsafe)
      }
      check(cuGraphLaunch(graph, client.stream));
      check(fake_cuda::enqueue(client.stream, [] { ::_exit(7); }));
      launched.mark();
      client.wait();
    });
    EXPECT_THAT(
        log, Contains(AllOf(HasSubstr(end != 0 ? "rank 1 died" : "rank 1 has left"), HasSubstr("This process ends"))));
  }
}

TEST(DropIn, LetsAWatchdogAbortAFailedKernelAndGoOn) {
  const SharedMoment enqueued;
  const auto log = run_clients({.victims = {1}}, [&](Client& client) {
    if (client.rank == 1) {
      enqueued.await();
      ::raise(SIGKILL);
    }
    std::atomic<bool> is_aborting = false;
    ncclResult_t state = ncclSuccess;
    check(ncclCommGetAsyncError(client.comm, &state));
    check(client.start_sum(kSmall, client.stream));
    check(fake_cuda::enqueue(client.stream, [&] { EXPECT_TRUE(is_aborting); }));
    std::thread watchdog([&] {
      for (; state == ncclSuccess; sleep_seconds(0.01)) ncclCommGetAsyncError(client.comm, &state);
      EXPECT_EQ(state, ncclRemoteError);
      sleep_seconds(0.3);
      is_aborting = true;
      EXPECT_EQ(ncclCommAbort(client.comm), ncclSuccess);
    });
    enqueued.mark();
    client.wait();
    watchdog.join();
    client.comm = nullptr;
  });
  EXPECT_THAT(log, ElementsAre(HasSubstr("rank 1 died")));
}

TEST(DropIn, AShrinkThatAbortsReleasesAKernelThatWaits) {
  const SharedMoment released;
  run_clients({2}, [&](Client& client) {
    if (client.rank == 1) return released.await();
    check(client.start_sum(kSmall, client.stream));
    int excluded = 1;
    ncclComm_t smaller = nullptr;
    check(ncclCommShrink(client.comm, &excluded, 1, &smaller, nullptr, NCCL_SHRINK_ABORT));
    client.wait();
    EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr("rank 0 gave up"));
    released.mark();
  });
}

TEST(DropIn, AnAbortReleasesAKernelThatWaits) {
  const SharedMoment aborted;
  run_clients({2, alone()}, [&](Client& client) {
    if (client.rank == 1) {
      aborted.await();
      EXPECT_THAT(await_last_error("gave up"), HasSubstr("rank 0 gave up its communicator with calls unfinished"));
      EXPECT_EQ(client.start_sum(kSmall, client.stream), ncclRemoteError);
      return;
    }
    check(client.start_sum(kSmall, client.stream));
    give_up(client);
    client.wait();
    aborted.mark();
  });
}

}  // namespace
}  // namespace rw::test
