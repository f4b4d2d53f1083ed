// What the survivors are told when real processes die, stop or disagree.
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "support/ranks.hpp"
#include "support/sanitizers.hpp"
#include "util/status.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

rw_status sum(rw_comm* comm, std::size_t count = 4, rw_dtype type = RW_F32, rw_op op = RW_SUM) {
  std::vector<double> values(count);
  return rw_all_reduce(comm, values.data(), values.data(), count, type, op, nullptr);
}

/// The last error names `culprit`, and no other rank.
void expect_blamed(rw_comm* comm, int culprit) {
  EXPECT_THAT(culprits(comm), ElementsAre(culprit));
  for (int rank = 0; rank < std::min(rw_comm_size(comm), 10); ++rank) {
    if (rank != culprit) {
      EXPECT_THAT(rw_last_error(comm), Not(HasSubstr(fmt::format("rank {} ", rank))));
    }
  }
  EXPECT_THAT(rw_last_error(comm), HasSubstr(fmt::format("rank {} ", culprit)));
}

class Failure : public testing::TestWithParam<const char*> {
 protected:
  static Job job(int size, std::set<int> victims = {}, const char* timeout = "30", const char* schedule = "auto") {
    return {size,
            {{"RANKWIRE_TRANSPORT", GetParam()}, {"RANKWIRE_TIMEOUT", timeout}, {"RANKWIRE_SCHEDULE", schedule}},
            std::move(victims)};
  }

  /// Rank 1 makes `odd` where the others make `usual`. All must fail within a second, and quote both calls.
  static void expect_mismatch(const std::function<rw_status(rw_comm*)>& usual,
                              const std::function<rw_status(rw_comm*)>& odd, const char* usual_words,
                              const char* odd_words) {
    run_ranks(job(3), [&](rw_comm* comm, int rank) {
      ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
      sleep_seconds(0.05);  // lets all leave the barrier
      const auto limit = Deadline::after(std::chrono::seconds(1));
      EXPECT_EQ((rank == 1 ? odd : usual)(comm), RW_ERROR_MISMATCH);
      EXPECT_FALSE(limit.passed());
      EXPECT_THAT(rw_last_error(comm), AllOf(HasSubstr("#2"), HasSubstr(usual_words),
                                             HasSubstr(fmt::format("rank 1 called {}", odd_words))));
    });
  }
};

TEST_P(Failure, AKilledRankIsNamedWithinASecond) {
  for (const auto& [size, victim, schedule] :
       {std::tuple(4, 2, "auto"), {4, 0, "auto"}, {5, 4, "chain"}, {40, 21, "auto"}}) {
    const SharedMoment killed;
    run_ranks(job(size, {victim}, "30", schedule), [&, victim = victim](rw_comm* comm, int rank) {
      rw_status status = RW_OK;
      for (int call = 0; status == RW_OK; ++call) {
        if (rank == victim && call == 5) {
          killed.mark();
          ::raise(SIGKILL);
        }
        status = sum(comm, 50'000);
      }
      EXPECT_LT(killed.seconds_since(), 1);
      EXPECT_EQ(status, RW_ERROR_PEER_FAILED);
      EXPECT_THAT(rw_last_error(comm), HasSubstr("all_reduce #"));
      expect_blamed(comm, victim);
      EXPECT_EQ(rw_barrier(comm, nullptr), RW_ERROR_PEER_FAILED);
      // A survivor that just quits must not take the blame. At _exit, ThreadSanitizer would report its threads.
      if (rank % 2 == 1 && !HasFailure()) ::syscall(SYS_exit_group, 0);
    });
  }
}

TEST_P(Failure, ADeathIsSeenAfterRankZeroHasLeftAndThroughAForkedChild) {
  const SharedMoment seen;
  run_ranks(job(3, {2}), [&](rw_comm* comm, int rank) {
    if (rank == 0) return;
    sleep_seconds(0.2);
    if (rank == 2 && ::fork() == 0) {
      ::alarm(10);
      seen.await();
      ::_exit(0);
    }
    if (rank == 2) ::raise(SIGKILL);
    EXPECT_EQ(await_failure(comm), RW_ERROR_PEER_FAILED);
    seen.mark();
    expect_blamed(comm, 2);
  });
}

TEST_P(Failure, AStoppedOrAbsentRankIsNamedAtTheDeadline) {
  for (const auto& [size, victim, stops, schedule] : {std::tuple(4, 0, true, "auto"),
                                                      {4, 3, true, "chain"},
                                                      {4, 2, false, "chain"},
                                                      {34, 21, false, "auto"},
                                                      {48, 5, true, "auto"}}) {
    constexpr double kTimeToStartMany = kHasThreadSanitizer ? 15 : 4;
    const double timeout = size > 4 ? kTimeToStartMany : 1.5;
    run_ranks(job(size, {victim}, fmt::to_string(timeout).c_str(), schedule),
              [&, victim = victim, stops = stops](rw_comm* comm, int rank) {
                ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
                const Clock::time_point start = Clock::now();
                if (rank == victim) stops ? ::raise(SIGSTOP) : ::pause();
                EXPECT_EQ(sum(comm), RW_ERROR_TIMEOUT);
                EXPECT_NEAR(to_seconds(Clock::now() - start), timeout + 0.25, 0.75);
                EXPECT_THAT(rw_last_error(comm), AllOf(HasSubstr("all_reduce #2"),
                                                       HasSubstr(stops ? "does not answer" : "has not made the call")));
                expect_blamed(comm, victim);
              });
  }
}

TEST_P(Failure, ARankThatPollsInAnotherCommunicatorIsNotBlamed) {
  run_ranks(job(4, {3}, "1.5"), [](rw_comm* comm, int rank) {
    rw_comm* pair = nullptr;
    ASSERT_RW_OK(comm, rw_comm_split(comm, rank / 2, 0, &pair));
    if (rank == 3) ::raise(SIGSTOP);
    if (rank == 2) {
      rw_request* request = nullptr;
      rw_status status = rw_ibarrier(pair, &request);
      for (int done = 0; status == RW_OK && done == 0; sleep_seconds(0.01)) status = rw_test(pair, request, &done);
      await_failure(comm);
    } else {
      EXPECT_EQ(sum(comm), RW_ERROR_TIMEOUT);
      expect_blamed(comm, 3);
    }
    rw_comm_destroy(pair);
  });
}

TEST_P(Failure, ARankThatWaitsInAnotherCommunicatorIsNotBlamed) {
  run_ranks(job(4, {3}, "1.5"), [](rw_comm* comm, int rank) {
    rw_comm* pair = nullptr;
    ASSERT_RW_OK(comm, rw_comm_split(comm, rank / 2, 0, &pair));
    if (rank == 3) ::raise(SIGSTOP);
    if (rank == 2) sleep_seconds(0.2);  // so that the others reach their deadline first
    EXPECT_EQ(sum(rank == 2 ? pair : comm), RW_ERROR_TIMEOUT);
    if (rank != 2) expect_blamed(comm, 3);
    if (rank == 2) {
      EXPECT_THAT(rw_last_error(pair), AllOf(HasSubstr("rank 3 does not answer"), HasSubstr("rank 3 is process "),
                                             HasSubstr("the group is world/split1/color1"), Not(HasSubstr("rank 1"))));
      EXPECT_THAT(culprits(pair), ElementsAre(1));
    }
    rw_comm_destroy(pair);
  });
}

TEST_P(Failure, ARankWhoseWaitInAnotherCommunicatorHasJustTimedOutIsNotBlamed) {
  run_ranks(job(4, {3}, "1.5"), [](rw_comm* comm, int rank) {
    rw_comm* pair = nullptr;
    ASSERT_RW_OK(comm, rw_comm_split(comm, rank / 2, 0, &pair));
    if (rank == 3) ::raise(SIGSTOP);
    if (rank != 2) sleep_seconds(0.9);
    EXPECT_EQ(sum(rank == 2 ? pair : comm), RW_ERROR_TIMEOUT);
    if (rank != 2) expect_blamed(comm, 3);
    if (rank == 2) sleep_seconds(1.5);
    rw_comm_destroy(pair);
  });
}

TEST_P(Failure, ARequestInTheBackgroundIsNoExcuseForNotCalling) {
  run_ranks(job(3, {2}, "1.5"), [](rw_comm* comm, int rank) {
    float value = 0;
    rw_request* request = nullptr;
    if (rank == 2) {
      sleep_seconds(0.3);  // so that the others reach their deadline first
      rw_irecv(comm, &value, 1, RW_F32, 0, &request);
      ::pause();
    }
    EXPECT_EQ(sum(comm), RW_ERROR_TIMEOUT);
    expect_blamed(comm, 2);
  });
}

TEST_P(Failure, OneRanksBadArgumentIsToldToAllAndItsNextCallIsNotMistakenForIt) {
  run_ranks(job(3), [](rw_comm* comm, int rank) {
    const auto limit = Deadline::after(std::chrono::seconds(1));
    if (rank == 1) {
      EXPECT_EQ(sum(comm, 4, static_cast<rw_dtype>(99)), RW_ERROR_INVALID_ARGUMENT);
    }
    EXPECT_EQ(sum(comm), RW_ERROR_MISMATCH);
    EXPECT_FALSE(limit.passed());
    EXPECT_THAT(rw_last_error(comm),
                HasSubstr("rank 1 passed a bad argument (rw_all_reduce: type is 99; it must be one of"));
  });
}

TEST_P(Failure, ACallThatARankFinishedBeforeDyingSucceedsEverywhere) {
  for (int round = 0; round < 20; ++round) {
    run_ranks(job(3, {1}), [](rw_comm* comm, int rank) {
      EXPECT_RW_OK(comm, sum(comm, 100'000));
      if (rank == 1) ::raise(SIGKILL);
    });
  }
}

TEST_P(Failure, ALateRankIsHealthyAndTheDeadlineIsPerWait) {
  run_ranks(job(2, {}, "1.5"), [](rw_comm* comm, int rank) {
    for (int call = 0; call < 3; ++call) {
      if (rank == 1) sleep_seconds(0.8);
      EXPECT_RW_OK(comm, sum(comm));
    }
  });
}

TEST_P(Failure, ARequestThatNobodyWaitsForStillHasADeadline) {
  run_ranks(job(2, {1}, "0.6"), [](rw_comm* comm, int rank) {
    if (rank == 1) ::pause();
    float value = 0;
    rw_request* request = nullptr;
    ASSERT_RW_OK(comm, rw_irecv(comm, &value, 1, RW_F32, 1, &request));
    sleep_seconds(0.6);
    EXPECT_EQ(await_failure(comm), RW_ERROR_TIMEOUT);
    int done = 0;
    EXPECT_EQ(rw_test(comm, request, &done), RW_ERROR_TIMEOUT);
    EXPECT_EQ(done, 1);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("recv #1"));
    expect_blamed(comm, 1);
  });
}

TEST_P(Failure, DifferentArgumentsAreQuoted) {
  const auto sum_of = [](std::size_t count, rw_dtype type = RW_F32, rw_op op = RW_SUM) {
    return [=](rw_comm* comm) { return sum(comm, count, type, op); };
  };
  expect_mismatch(sum_of(409600), sum_of(409598), "count=409600", "all_reduce(count=409598");
  expect_mismatch(sum_of(4), sum_of(1 << 20), "count=4,", "all_reduce(count=1048576");
  expect_mismatch(sum_of(4), sum_of(0), "count=4,", "all_reduce(count=0");
  expect_mismatch(sum_of(4), sum_of(4, RW_I32), "type=f32", "all_reduce(count=4, type=i32");
  expect_mismatch(sum_of(4), sum_of(4, RW_F32, RW_MAX), "op=sum", "all_reduce(count=4, type=f32, op=max");
  expect_mismatch(
      sum_of(4), [](rw_comm* comm) { return rw_barrier(comm, nullptr); }, "all_reduce(", "barrier()");
}

TEST_P(Failure, AMismatchIsFoundWhenEveryoneOnlyWaits) {
  const auto broadcast_from = [](int root) {
    return [root](rw_comm* comm) {
      float value = 0;
      return rw_broadcast(comm, &value, &value, 1, RW_F32, root, nullptr);
    };
  };
  expect_mismatch(broadcast_from(1), broadcast_from(0), "root=1", "broadcast(count=1, type=f32, root=0");
}

TEST_P(Failure, AMismatchIsFoundWhenEveryoneOnlySends) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    float value = 0;
    const rw_status status = rw_broadcast(comm, &value, &value, 1, RW_F32, rank, nullptr);
    EXPECT_THAT(status, testing::AnyOf(RW_OK, RW_ERROR_MISMATCH));
    EXPECT_EQ(await_failure(comm), RW_ERROR_MISMATCH);
    EXPECT_THAT(rw_last_error(comm), AllOf(HasSubstr("root=0"), HasSubstr("root=1")));
  });
}

TEST_P(Failure, AMessageFromAnEarlierCallIsNeverTakenForThisOne) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    float value = 0;
    rw_broadcast(comm, &value, &value, 1, RW_F32, rank, nullptr);
    const rw_status status = rw_broadcast(comm, &value, &value, 1, RW_F32, 0, nullptr);
    EXPECT_EQ(rank == 1 ? status : await_failure(comm), RW_ERROR_MISMATCH);
  });
}

TEST_P(Failure, UnequalEndsOfOneTransferAreQuoted) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    std::array<float, 8> values{};
    if (rank == 0) rw_send(comm, values.data(), 3, RW_F32, 1, nullptr);
    EXPECT_EQ(rank == 0 ? await_failure(comm) : rw_recv(comm, values.data(), 4, RW_F32, 0, nullptr), RW_ERROR_MISMATCH);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("rank 0 called send(count=3, type=f32) but rank 1 called recv(count=4"));
  });
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    std::array<float, 8> values{};
    const std::array<std::size_t, 2> sent = {1, 1};
    const std::array<std::size_t, 2> expected = {rank == 1 ? 2U : 1U, 1};
    const rw_status status =
        rw_all_to_all_v(comm, &values, sent.data(), nullptr, &values[4], expected.data(), nullptr, RW_F32, nullptr);
    EXPECT_EQ(rank == 1 ? status : await_failure(comm), RW_ERROR_MISMATCH);
    EXPECT_THAT(rw_last_error(comm), AllOf(HasSubstr("count=1"), HasSubstr("count=2")));
  });
}

TEST_P(Failure, TwoRanksBlockedOnEachOtherFailWithoutWaitingForTheDeadline) {
  for (const bool both_send : {false, true}) {
    run_ranks(job(2), [&](rw_comm* comm, int rank) {
      std::vector<float> values(4 << 20);
      const auto limit = Deadline::after(std::chrono::seconds(1));
      EXPECT_EQ(both_send   ? rw_send(comm, values.data(), values.size(), RW_F32, 1 - rank, nullptr)
                : rank == 0 ? rw_recv(comm, values.data(), 1, RW_F32, 1, nullptr)
                            : sum(comm),
                RW_ERROR_MISMATCH);
      EXPECT_FALSE(limit.passed());
      EXPECT_THAT(rw_last_error(comm),
                  AllOf(HasSubstr("rank 0 waits for rank 1"), HasSubstr("rank 1 waits for rank 0")));
    });
  }
}

TEST_P(Failure, ARankThatLeavesTooEarlyIsNamed) {
  for (const bool collective : {false, true}) {
    run_ranks(job(3), [&](rw_comm* comm, int rank) {
      float value = 0;
      if (rank == 1) return;
      EXPECT_EQ(collective ? sum(comm) : rw_recv(comm, &value, 1, RW_F32, 1, nullptr), RW_ERROR_PEER_FAILED);
      EXPECT_THAT(rw_last_error(comm), HasSubstr("destroyed its communicator"));
      expect_blamed(comm, 1);
    });
  }
}

TEST_P(Failure, AnAbortFromAnotherThreadReleasesEveryRank) {
  run_ranks(job(3, {2}), [](rw_comm* comm, int rank) {
    if (rank == 2) ::pause();
    std::thread aborter([&] {
      sleep_seconds(0.1);
      if (rank == 1) rw_comm_abort(comm, nullptr);
    });
    EXPECT_EQ(sum(comm), RW_ERROR_ABORTED);
    aborter.join();
    expect_blamed(comm, 1);
  });
}

INSTANTIATE_TEST_SUITE_P(Over, Failure, testing::Values("shm", "tcp"), [](const auto& link) { return link.param; });

}  // namespace
}  // namespace rw::test
