// Jobs whose cables work while the management network does not, and what `rankwire status` says across hosts.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "cluster/bed.hpp"
#include "observer/client.hpp"
#include "observer/picture.hpp"

namespace rw::test {
namespace {

using testing::ElementsAre;
using testing::Field;

class Management : public Bed {
 protected:
  void TearDown() override { set_management("on"); }

  void set_management(const char* state) const {
    meet();
    if (rank == 0) {
      EXPECT_EQ(std::system(fmt::format("management {}", state).c_str()), 0);
    }
    meet();
  }

  static Comm create_with(double timeout, const char* late = nullptr) {
    rw_options options = RW_OPTIONS_INIT;
    options.timeout = timeout;
    options.late = late;
    return create(options);
  }

  /// The victim lies between rank 0, which coordinates, and the next survivor, which must go the long way round.
  void expect_to_go_on_after(const char* loss, int signal) const {
    const int victim = along(static_cast<int>(std::ranges::find(order, 0) - order.begin()) + 1);
    if (rank == victim) {
      const pid_t child = ::fork();
      if (child == 0) {
        const Comm comm = create_with(4);
        rw_barrier(comm.get(), nullptr);
        rw_barrier(comm.get(), nullptr);
        sleep_seconds(1.5);
        ::raise(signal);
      }
      set_management(loss);
      meet();
      ::kill(child, SIGKILL);
      ::waitpid(child, nullptr, 0);
      return;
    }
    const Comm comm = create_with(4);
    EXPECT_RW_OK(comm.get(), rw_barrier(comm.get(), nullptr));
    set_management(loss);
    EXPECT_RW_OK(comm.get(), rw_barrier(comm.get(), nullptr));
    EXPECT_EQ(rw_barrier(comm.get(), nullptr), signal == SIGKILL ? RW_ERROR_PEER_FAILED : RW_ERROR_TIMEOUT);
    EXPECT_THAT(culprits(comm.get()), ElementsAre(victim)) << rw_last_error(comm.get());
    rw_comm* made = nullptr;
    EXPECT_RW_OK(comm.get(), rw_comm_shrink(comm.get(), nullptr, 0, &made));
    const Comm survivors(made, rw_comm_destroy);
    EXPECT_EQ(rw_comm_size(made), size - 1);
    EXPECT_RW_OK(made, rw_barrier(made, nullptr));
    meet();
  }
};

TEST_F(Management, ADeathIsNamedAndSurvivedWithEveryPortDown) { expect_to_go_on_after("off", SIGKILL); }

TEST_F(Management, AStoppedRankIsNamedAndSurvivedWhenTheSwitchLosesEverything) {
  expect_to_go_on_after("drop", SIGSTOP);
}

TEST_F(Management, RanksThatShareNoCableStillHearEachOtherInTheirOwnGroup) {
  const Comm comm = create_with(2, "warn");
  set_management("drop");
  if (const Comm pair = split(comm.get(), {along(0), along(2)})) {
    if (rank == along(0)) sleep_seconds(3);
    EXPECT_RW_OK(pair.get(), rw_barrier(pair.get(), nullptr));
  }
  EXPECT_RW_OK(comm.get(), rw_barrier(comm.get(), nullptr));
}

TEST_F(Management, AStoppedRelayIsNotTakenForALateSender) {
  const Comm comm = create_with(2, "warn");
  meet();
  if (rank == along(1)) pause_this_process(0.1, 4);
  sleep_seconds(0.4);
  char byte = 0;
  if (rank == along(0)) rw_send(comm.get(), &byte, 1, RW_U8, along(2), nullptr);
  if (rank == along(2)) {
    EXPECT_EQ(rw_recv(comm.get(), &byte, 1, RW_U8, along(0), nullptr), RW_ERROR_TIMEOUT);
    EXPECT_THAT(culprits(comm.get()), ElementsAre(along(1))) << rw_last_error(comm.get());
  }
  meet();
}

using Watching = Bed;

TEST_F(Watching, AStoppedRankIsNamedOnEveryHostItsOwnIncluded) {
  const pid_t child = ::fork();
  if (child == 0) {
    Comm comm = create();
    if (rank == 1) ::raise(SIGSTOP);
    const rw_status status = rw_barrier(comm.get(), nullptr);
    comm.reset();
    ::_exit(status);
  }
  if (rank == 1) ::waitpid(child, nullptr, WUNTRACED);
  meet();
  sleep_seconds(1.5);
  const std::vector<Result<observer::Survey>> surveys = observer::survey_jobs();
  meet();
  ::kill(child, SIGCONT);
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  ASSERT_EQ(surveys.size(), 1);
  ASSERT_EQ(surveys[0].status().message(), "");
  EXPECT_THAT(observer::find_holdups(observer::Picture(*surveys[0]), 1),
              ElementsAre(Field(&observer::Holdup::message,
                                testing::ContainsRegex("for rank 1 .process [0-9]+ on host1., which is stopped"))));
}

// Every rank computes equally long, and the cable after rank 0 is slow.
TEST_F(Watching, ASlowCableMakesNoRankLate) {
  const Comm comm = create();
  const auto shape = [&](const char* how) {
    for (int rail = 0; rail < 2 && rank == 0; ++rail)
      EXPECT_EQ(
          std::system(
              fmt::format("tc qdisc {} dev next{} root tbf rate 20mbit burst 20000 latency 500ms", how, rail).c_str()),
          0);
  };
  shape("add");
  std::vector<float> values(50'000);
  std::vector<Result<observer::Survey>> surveys;
  std::atomic<bool> has_asked = false;
  std::thread asker([&] {
    sleep_seconds(6);
    surveys = observer::survey_jobs();
    has_asked = true;
  });
  while (values[0] == 0) {
    sleep_seconds(0.03);
    values[0] = has_asked ? 1 : 0;
    EXPECT_RW_OK(comm.get(),
                 rw_all_reduce(comm.get(), values.data(), values.data(), values.size(), RW_F32, RW_MIN, nullptr));
  }
  asker.join();
  shape("del");
  ASSERT_EQ(surveys.size(), 1);
  const observer::Picture picture(*surveys[0]);
  EXPECT_GT(picture.report(rank)->waited[0], 30);
  EXPECT_THAT(observer::find_late_ranks(picture), testing::IsEmpty());
}

}  // namespace
}  // namespace rw::test
