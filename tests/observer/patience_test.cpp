// What is no timeout: a pause, a late rank that is waited for, and a shrink.

#include <csignal>
#include <thread>

#include "observer/jobs.hpp"

namespace rw::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// Work that a pause does not shorten.
void work_for(double seconds) {
  for (int step = 0; step < static_cast<int>(seconds * 100); ++step) sleep_seconds(0.01);
}

TEST(Patience, APauseOfTheWholeJobIsNoTimeoutInACallOrAtStartUp) {
  for (const bool at_start : {false, true}) {
    run_processes({3, {{"RANKWIRE_TIMEOUT", "1.5"}, {"RANKWIRE_TRANSPORT", "tcp"}}}, [&](int rank) {
      rw_comm* comm = nullptr;
      if (!at_start) rw_comm_create(nullptr, &comm);
      pause_this_process(0.2, 2);
      if (rank == 1) work_for(0.8);
      if (at_start) rw_comm_create(nullptr, &comm);
      EXPECT_RW_OK(comm, rw_barrier(comm, nullptr)) << rw_last_error(nullptr);
      rw_comm_destroy(comm);
    });
  }
}

TEST(Patience, TheDeadlineStillComesAfterAPause) {
  run_ranks({2, {{"RANKWIRE_TIMEOUT", "1.5"}}, {1}}, [](rw_comm* comm, int rank) {
    pause_this_process(0.2, 1);
    if (rank == 1) sleep_seconds(100);
    const Clock::time_point start = Clock::now();
    EXPECT_EQ(rw_barrier(comm, nullptr), RW_ERROR_TIMEOUT);
    EXPECT_NEAR(to_seconds(Clock::now() - start), 2.6, 0.5);
    EXPECT_THAT(culprits(comm), ElementsAre(1));
  });
}

Variables waiting_for_late_ranks() { return {{"RANKWIRE_LATE", "warn"}, {"RANKWIRE_TIMEOUT", "1"}}; }

// Rank 3 waits for rank 2 in a group that the front end, rank 0, is no part of.
TEST(Patience, WorkersWaitForTheNextRequestPastTheTimeout) {
  run_ranks({4, waiting_for_late_ranks()}, [](rw_comm* comm, int rank) {
    const Comm front = split_off(comm, rank < 3 ? 0 : 1);
    const Comm back = split_off(comm, rank / 2);
    char request = 0;
    if (rank == 0) sleep_seconds(2.5);
    EXPECT_RW_OK(front.get(), rw_broadcast(front.get(), &request, &request, 1, RW_U8, 0, nullptr));
    EXPECT_RW_OK(back.get(), rw_barrier(back.get(), nullptr));
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

// Rank 2 has sent its part of the gather, and owes rank 1 a message in their pair.
TEST(Patience, ARankThatIsLateOnlyInAnotherGroupIsWaitedFor) {
  run_ranks({3, waiting_for_late_ranks()}, [](rw_comm* comm, int rank) {
    const Comm pair = split_off(comm, std::min(rank, 1));
    const char own = 0;
    std::array<char, 3> all{};
    EXPECT_RW_OK(pair.get(), rank == 1 ? receive_from(pair.get(), 1) : RW_OK);
    EXPECT_RW_OK(comm, rw_gather(comm, &own, all.data(), 1, RW_U8, 0, nullptr));
    if (rank == 2) sleep_seconds(2);
    EXPECT_RW_OK(pair.get(), rank == 2 ? rw_send(pair.get(), &own, 1, RW_U8, 0, nullptr) : RW_OK);
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

// No send fills the ring by itself, so this cycle has no proof before the deadline.
TEST(Patience, RanksThatAreBlockedOnEachOtherAreNotLate) {
  run_ranks({2, waiting_for_late_ranks()}, [](rw_comm* comm, int rank) {
    const std::vector<char> bytes(300'000);
    rw_status status = RW_OK;
    while (status == RW_OK) status = rw_send(comm, bytes.data(), bytes.size(), RW_U8, 1 - rank, nullptr);
    EXPECT_THAT(culprits(comm), ElementsAre(0, 1));
  });
}

TEST(Patience, ARankThatStopsOrDiesWhileItIsWaitedForIsStillAnError) {
  for (const auto& [victim, signal] : {std::pair(0, SIGSTOP), {2, SIGSTOP}, {0, SIGKILL}}) {
    const SharedMoment struck;
    run_ranks(
        {3, waiting_for_late_ranks(), {0, victim}}, [&, victim = victim, signal = signal](rw_comm* comm, int rank) {
          if (rank == victim) {
            std::thread([&] {
              sleep_seconds(1.5);
              struck.mark();
              ::raise(signal);
            }).detach();
          }
          if (rank == 0) sleep_seconds(100);
          EXPECT_EQ(rw_barrier(comm, nullptr), signal == SIGKILL ? RW_ERROR_PEER_FAILED : RW_ERROR_TIMEOUT);
          EXPECT_LT(struck.seconds_since(), 2);
          EXPECT_THAT(rw_last_error(comm),
                      HasSubstr(fmt::format("rank {} {}", victim, signal == SIGKILL ? "died" : "does not answer")));
        });
  }
}

TEST(Patience, AShrinkReleasesRanksThatWaitInOtherGroupsAndSparesIdleGroups) {
  run_ranks({5, {{"RANKWIRE_TIMEOUT", "8"}}, {4}}, [](rw_comm* comm, int rank) {
    const Comm pair = split_off(comm, rank / 2);
    const Comm across = split_off(comm, rank == 1 || rank == 2 ? 0 : 1);
    const Comm idle = split_off(comm, rank == 4 ? 1 : 0);
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    sleep_seconds(0.1);
    if (rank == 4) ::raise(SIGKILL);
    const Deadline limit = Deadline::after(std::chrono::seconds(4));
    // Rank 1 waits for rank 0, which shrinks, and rank 2 waits for rank 1.
    if (rw_comm* const other = rank == 1 ? pair.get() : across.get(); rank == 1 || rank == 2) {
      EXPECT_EQ(rw_barrier(other, nullptr), RW_ERROR_ABORTED);
      EXPECT_THAT(rw_last_error(other), HasSubstr("called rw_comm_shrink on world"));
    }
    await_failure(comm);
    rw_comm* made = nullptr;
    ASSERT_RW_OK(comm, rw_comm_shrink(comm, nullptr, 0, &made));
    const Comm survivors(made, rw_comm_destroy);
    EXPECT_EQ(rw_comm_size(made), 4);
    EXPECT_FALSE(limit.passed());
    if (rank == 0) sleep_seconds(0.6);
    EXPECT_RW_OK(idle.get(), rw_barrier(idle.get(), nullptr));
  });
}

}  // namespace
}  // namespace rw::test
