// Going on with the ranks that are left.
#include <rankwire/rankwire.hpp>

#include <csignal>

#include "support/ranks.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

Comm shrink(rw_comm* comm, const std::vector<int>& excluded = {}) {
  rw_comm* survivors = nullptr;
  rw_comm_shrink(comm, excluded.data(), static_cast<int>(excluded.size()), &survivors);
  return {survivors, rw_comm_destroy};
}

/// `survivors` work, and are these ranks of the communicator that they came from.
void expect_members(const Comm& survivors, int former_rank, const std::vector<int>& expected) {
  ASSERT_TRUE(survivors);
  ASSERT_EQ(rw_comm_size(survivors.get()), expected.size());
  std::vector<int> gathered(expected.size());
  ASSERT_RW_OK(survivors.get(), rw_all_gather(survivors.get(), &former_rank, gathered.data(), 1, RW_I32, nullptr));
  EXPECT_EQ(gathered, expected);
  for (int rank = 0; rank < std::ssize(expected); ++rank)
    EXPECT_EQ(rw_comm_former_rank(survivors.get(), rank), expected[rank]);
}

class Shrink : public testing::TestWithParam<const char*> {
 protected:
  static Job job(int size, std::set<int> victims = {}, const char* timeout = "30") {
    return {size, {{"RANKWIRE_TRANSPORT", GetParam()}, {"RANKWIRE_TIMEOUT", timeout}}, std::move(victims)};
  }

  /// The victims raise `signal`, and the others go on once they have noticed.
  static void lose(const Job& job, int signal, const std::function<void(rw_comm*, int)>& then) {
    run_ranks(job, [&](rw_comm* comm, int rank) {
      if (rw_barrier(comm, nullptr) == RW_OK) sleep_seconds(0.05);  // lets all leave the barrier
      if (job.victims.contains(rank)) std::raise(signal);
      EXPECT_NE(rw_barrier(comm, nullptr), RW_OK);
      then(comm, rank);
    });
  }
};

TEST_P(Shrink, TheSurvivorsOfAnyDeathsGoOn) {
  for (const std::set<int>& victims : {std::set{2}, {0}, {0, 1, 3}, {0, 1, 2, 3}}) {
    std::vector<int> others = {0, 1, 2, 3, 4};
    std::erase_if(others, [&](int rank) { return victims.contains(rank); });
    lose(job(5, victims), SIGKILL, [&](rw_comm* comm, int rank) { expect_members(shrink(comm), rank, others); });
  }
}

TEST_P(Shrink, AMajorityGoesOnWithoutAStoppedRankZero) {
  lose(job(3, {0}, "2"), SIGSTOP, [](rw_comm* comm, int rank) { expect_members(shrink(comm), rank, {1, 2}); });
}

TEST_P(Shrink, OfTwoHalvesOnlyThatWithTheLowestRankGoesOn) {
  lose(job(4, {1, 2}, "2"), SIGSTOP, [](rw_comm* comm, int rank) { expect_members(shrink(comm), rank, {0, 3}); });
  lose(job(4, {0, 3}, "2"), SIGSTOP, [](rw_comm* comm, int) {
    EXPECT_FALSE(shrink(comm));
    EXPECT_THAT(rw_last_error(comm), HasSubstr("2 of 4 ranks may not go on alone: rank 0 and rank 3"));
  });
}

TEST_P(Shrink, ALatecomerDoesNotTakeItselfForTheLastSurvivor) {
  const SharedMoment moved_on;
  const SharedMoment turned_away;
  run_processes(job(3), [&](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    if (rank == 2) {
      moved_on.await();
      EXPECT_FALSE(shrink(comm));
      EXPECT_THAT(rw_last_error(comm), HasSubstr("have gone on without rank 2"));
      turned_away.mark();
      return rw_comm_destroy(comm);
    }
    const Comm survivors = shrink(comm, {2});
    rw_comm_destroy(comm);
    expect_members(survivors, rank, {0, 1});
    moved_on.mark();
    turned_away.await();
  });
}

TEST_P(Shrink, ALatecomerIsTurnedAwayEvenWhenTheOthersHaveEnded) {
  for (const int late : {0, 2}) {
    const std::array<SharedMoment, 3> ended;
    run_processes(job(3), [&](int rank) {
      rw_comm* made = nullptr;
      ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &made));
      Comm comm(made, rw_comm_destroy);
      if (rank != late) {
        EXPECT_TRUE(shrink(made, {late}));
        comm.reset();
        return ended[rank].mark();
      }
      ended[1].await();
      ended[2 - late].await();
      EXPECT_FALSE(shrink(made));
      EXPECT_THAT(rw_last_error(made), HasSubstr("have gone on without"));
    });
  }
}

TEST_P(Shrink, KeepsNothingOfTheOldWhenNobodyWasLeftOut) {
  run_ranks(job(2), [](rw_comm* first, int) {
    Comm comm = shrink(first);
    const std::ptrdiff_t descriptors = entries_in("/proc/self/fd");
    for (int i = 0; i < 20 && comm; ++i) comm = shrink(comm.get());
    ASSERT_TRUE(comm);
    EXPECT_LT(entries_in("/proc/self/fd"), descriptors + 10);  // a few close a moment later
  });
}

TEST_P(Shrink, WaitsForASurvivorThatIsBusyAndCanBeRepeated) {
  run_ranks(job(4, {0, 2}), [](rw_comm* comm, int rank) {
    if (rank == 0) std::raise(SIGKILL);
    if (rank == 3) sleep_seconds(0.7);
    const Comm three = shrink(comm);
    expect_members(three, rank, {1, 2, 3});
    sleep_seconds(0.2);  // lets all finish that call
    if (rank == 2) std::raise(SIGKILL);
    expect_members(shrink(three.get()), rank - 1, {0, 2});
  });
}

TEST_P(Shrink, TheWrapperTakesThePlaceOfTheOld) {
  run_processes(job(3, {1}), [](int rank) {
    rankwire::Comm comm;
    if (rank == 1) std::raise(SIGKILL);
    EXPECT_THROW(comm.barrier(), rankwire::Error);
    comm = comm.shrink();
    EXPECT_EQ(comm.former_rank(comm.rank()), rank);
    comm.barrier();
  });
}

TEST_P(Shrink, RefusesBadArguments) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    EXPECT_EQ(rw_comm_former_rank(comm, 0), -1);
    EXPECT_FALSE(shrink(comm, {2}));
    EXPECT_STREQ(rw_last_error(comm), "rw_comm_shrink: excluded has 2; ranks are from 0 to 1");
    const Comm both = shrink(comm);
    expect_members(both, rank, {0, 1});
    EXPECT_FALSE(shrink(comm));
    EXPECT_THAT(rw_last_error(comm), HasSubstr("shrunk already"));
  });
}

INSTANTIATE_TEST_SUITE_P(Links, Shrink, testing::Values("shm", "tcp"), [](auto info) { return info.param; });

}  // namespace
}  // namespace rw::test
