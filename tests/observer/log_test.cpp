// What RANKWIRE_LOG says, and how messages name ranks and groups.
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "observer/jobs.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

Variables warning_soon() { return {{"RANKWIRE_LOG", "warn"}, {"RANKWIRE_WARN_AFTER", "0.4"}}; }

TEST(Logging, IsOffByDefault) {
  EXPECT_THAT(log_of({2, {{"RANKWIRE_WARN_AFTER", "0.1"}}},
                     [](rw_comm* comm, int rank) {
                       sleep_seconds(rank * 0.6);
                       EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
                     }),
              IsEmpty());
}

// Rank 4 waits for rank 5 in their pair, and rank 0 begins to wait after the warning.
TEST(Logging, ALongWaitIsSaidOnceForTheJobAndNamesItsCause) {
  const std::vector<std::string> lines = log_of({6, warning_soon()}, [](rw_comm* comm, int rank) {
    const Comm pair = split_off(comm, rank / 2);
    sleep_seconds(rank == 5 ? 2.5 : rank == 0 ? 1.5 : 0);
    if (rank >= 4) {
      EXPECT_RW_OK(pair.get(), rw_barrier(pair.get(), nullptr));
    }
    const char byte = 0;
    EXPECT_RW_OK(comm, rank < 4 ? receive_from(comm, rank + 1) : RW_OK);
    EXPECT_RW_OK(comm, rank > 0 && rank < 5 ? rw_send(comm, &byte, 1, RW_U8, rank - 1, nullptr) : RW_OK);
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
  EXPECT_THAT(lines, ElementsAre(AllOf(StartsWith("rankwire warn: "), HasSubstr("for rank 5 (process "),
                                       HasSubstr("alive and outside any call"), Not(ContainsRegex("rank [0-4]")))));
}

TEST(Logging, EachNewWaitHasItsOwnWarning) {
  const std::vector<std::string> lines = log_of({3, warning_soon()}, [](rw_comm* comm, int rank) {
    for (const int late : {2, 0}) {
      if (rank == late) sleep_seconds(1.3);
      EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
    }
  });
  EXPECT_THAT(lines, ElementsAre(HasSubstr("for rank 2 "), HasSubstr("for rank 0 ")));
}

TEST(Logging, AThreadThatHasWaitedForLongHidesNoOtherWait) {
  const std::vector<std::string> lines = log_of({3, warning_soon()}, [](rw_comm* comm, int rank) {
    const Comm requests = split_off(comm, rank / 2, "requests");
    const Comm work = split_off(comm, rank % 2, "work");
    const std::jthread server([&] {
      if (rank == 1) sleep_seconds(2.8);
      EXPECT_RW_OK(requests.get(), rw_barrier(requests.get(), nullptr));
    });
    sleep_seconds(rank == 2 ? 2.5 : 1.2);
    EXPECT_RW_OK(work.get(), rw_barrier(work.get(), nullptr));
  });
  EXPECT_THAT(lines, ElementsAre(HasSubstr("of requests for rank 1 "), HasSubstr("of work for rank 2 ")));
}

TEST(Logging, ARankThatStaysAwayFromANewCommunicatorIsNamed) {
  const std::vector<std::string> lines = log_of({3, warning_soon()}, [](rw_comm*, int rank) {
    if (rank == 1) sleep_seconds(1.3);
    rw_comm* second = nullptr;
    EXPECT_RW_OK(nullptr, rw_comm_create(nullptr, &second));
    rw_comm_destroy(second);
  });
  EXPECT_THAT(lines, ElementsAre(HasSubstr("in the creation of a communicator of 3 ranks for rank 1 ")));
}

TEST(Logging, ARankThatKeepsMakingCallsIsNotNamedForAMeetingWithAnOutsider) {
  const SharedMoment over;
  const std::vector<std::string> lines = log_of({2, warning_soon()}, [&](rw_comm* comm, int rank) {
    const Comm own = split_off(comm, rank);
    if (rank == 1) {
      for (; over.seconds_since() > 1; sleep_seconds(0.01)) EXPECT_RW_OK(own.get(), rw_barrier(own.get(), nullptr));
      return;
    }
    const std::string job_id = fmt::format("outside-{}", ::getpid());
    rw_options options = RW_OPTIONS_INIT;
    options.size = 2;
    options.job_id = job_id.c_str();
    options.timeout = 1.3;
    rw_comm* never = nullptr;
    EXPECT_EQ(rw_comm_create(&options, &never), RW_ERROR_TIMEOUT);
    over.mark();
  });
  EXPECT_THAT(lines, ElementsAre(AllOf(HasSubstr("ranks that have not come to it"), Not(HasSubstr("rank 1")))));
}

TEST(Logging, AFileAtItsLimitKillsNobody) {
  EXPECT_THAT(log_of({1, {{"RANKWIRE_LOG", "debug"}}},
                     [](rw_comm*, int) {
                       const rlimit limit{1, 1};
                       ::setrlimit(RLIMIT_FSIZE, &limit);
                     }),
              ElementsAre(HasSubstr("the plan"), HasSubstr("joins")));
}

TEST(Logging, InfoGivesThePlanOnceAndANameStaysOneLine) {
  const auto nothing = [](rw_comm*, int) {};
  EXPECT_THAT(log_of({3, {{"RANKWIRE_LOG", "info"}}}, nothing),
              ElementsAre(HasSubstr("has 3 ranks on 1 host"), HasSubstr("by shm: the ranks share a host")));
  EXPECT_THAT(
      log_of({1, {{"RANKWIRE_LOG", "debug"}}}, [](rw_comm* comm, int) { rw_comm_set_name(comm, "a\nb\x1b[2J"); }),
      ElementsAre(HasSubstr("the plan"), HasSubstr("joins world"), HasSubstr("leaves a\\x0ab\\x1b[2J")));
}

TEST(Logging, BadSettingsAreRefusedByName) {
  for (const char* variable : {"RANKWIRE_LOG", "RANKWIRE_LATE", "RANKWIRE_WARN_AFTER"}) {
    EXPECT_THAT(read_settings(nullptr, environment_of({{variable, "loud"}})).status().message(),
                StartsWith(fmt::format("{} is 'loud'; it must be ", variable)));
  }
}

// PyTorch starts each group on its own, and here in another order than the job's.
TEST(Naming, ACommunicatorThatIsStartedInsideAJobUsesTheJobsNumbers) {
  run_ranks({4}, [](rw_comm* comm, int rank) {
    if (rank >= 2) {
      const std::string job_id = fmt::format("{}.pair", std::getenv("RANKWIRE_JOB_ID"));
      rw_options options = RW_OPTIONS_INIT;
      options.rank = 3 - rank;
      options.size = 2;
      options.job_id = job_id.c_str();
      rw_comm* made = nullptr;
      ASSERT_RW_OK(nullptr, rw_comm_create(&options, &made));
      const Comm pair(made, rw_comm_destroy);
      ASSERT_RW_OK(made, rw_comm_set_name(made, "tp"));
      std::array<float, 4> values{};
      EXPECT_EQ(rw_all_reduce(made, &values, &values, rank, RW_F32, RW_SUM, nullptr), RW_ERROR_MISMATCH);
      EXPECT_THAT(rw_last_error(made),
                  AllOf(HasSubstr("rank 3 called all_reduce(count=3"), HasSubstr("rank 2 is process "),
                        HasSubstr("the group is tp"), Not(ContainsRegex("rank [01]"))));
      EXPECT_THAT(culprits(made), ElementsAre(0, 1));
    }
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

TEST(Naming, EveryGroupOfAMeshNamesTheSameDeadRank) {
  run_ranks({4, {}, {3}}, [](rw_comm* comm, int rank) {
    const Comm row = split_off(comm, rank / 2, "row");
    const Comm column = split_off(comm, rank % 2, "column");
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    sleep_seconds(0.1);
    if (rank == 3) ::raise(SIGKILL);
    rw_comm* const shared = rank == 2 ? row.get() : rank == 1 ? column.get() : comm;
    EXPECT_EQ(rw_barrier(shared, nullptr), RW_ERROR_PEER_FAILED);
    EXPECT_THAT(rw_last_error(shared), AllOf(HasSubstr("rank 3 died"), Not(ContainsRegex("rank [0-2]"))));
  });
}

}  // namespace
}  // namespace rw::test
