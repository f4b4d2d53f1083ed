// Which ranks on other hosts count as gone, so that fewer than half of a job may go on.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "cluster/bed.hpp"
#include "util/status.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

class Exits : public Bed {
 protected:
  static Comm create_with_timeout(double seconds) {
    rw_options options = RW_OPTIONS_INIT;
    options.timeout = seconds;
    return create(options);
  }

  /// Its size, or 0 if this rank may not go on.
  static int fail_and_shrink(rw_comm* comm) {
    EXPECT_NE(rw_barrier(comm, nullptr), RW_OK);
    rw_comm* made = nullptr;
    rw_comm_shrink(comm, nullptr, 0, &made);
    const Comm survivors(made, rw_comm_destroy);
    if (survivors) {
      EXPECT_RW_OK(made, rw_barrier(made, nullptr));
    }
    return std::max(rw_comm_size(made), 0);
  }

  /// Takes part as a child process, which stops once all have joined, and is killed after that long.
  void stop_and_die(double timeout, double seconds_stopped) const {
    const pid_t child = ::fork();
    if (child == 0) {
      const Comm comm = create_with_timeout(timeout);
      meet();
      ::raise(SIGSTOP);
      ::_exit(1);
    }
    ::waitpid(child, nullptr, WUNTRACED);
    sleep_seconds(seconds_stopped);
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
  }

  /// On rank 0's host.
  void isolate(const char* how) const {
    meet();
    if (rank == 0) {
      EXPECT_EQ(std::system(fmt::format("isolate {}", how).c_str()), 0);
    }
    meet();
  }
};

// The pause leaves heartbeats unread, as the death of a large process does.
TEST_F(Exits, TheLastThirdGoesOnWhenTheRestAreKilled) {
  const int survivors = std::max(size / 3, 1);
  if (rank < size - survivors) return stop_and_die(20, 0.5);
  const Comm comm = create_with_timeout(20);
  meet();
  EXPECT_EQ(fail_and_shrink(comm.get()), survivors) << rw_last_error(comm.get());
}

TEST_F(Exits, ARankThatHangsUpAfterASilenceKeepsItsVote) {
  if (rank != size - 1) return stop_and_die(4, 2);
  const Comm comm = create_with_timeout(4);
  meet();
  EXPECT_EQ(fail_and_shrink(comm.get()), 0);
  EXPECT_THAT(rw_last_error(comm.get()), HasSubstr("may not go on alone"));
}

TEST_F(Exits, ARouterThatResetsConnectionsLeavesOneSide) {
  const Comm comm = create_with_timeout(4);
  isolate("reset");
  const bool rank_zero_wins = size == 2;
  EXPECT_EQ(fail_and_shrink(comm.get()), (rank == 0) == rank_zero_wins ? size - 1 : 0) << rw_last_error(comm.get());
  isolate("off");
}

TEST_F(Exits, ARankThatWasCutOffUntilTheOthersEndedDoesNotGoOn) {
  if (size < 3) GTEST_SKIP() << "rank 0 would win the tie";
  Comm comm = create_with_timeout(2);
  isolate("drop");
  if (rank != 0) {
    EXPECT_EQ(fail_and_shrink(comm.get()), size - 1);
    comm.reset();
  }
  isolate("off");
  if (rank == 0) {
    EXPECT_EQ(fail_and_shrink(comm.get()), 0);
  }
}

}  // namespace
}  // namespace rw::test
