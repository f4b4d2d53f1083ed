// What goes wrong on a ring.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "cluster/bed.hpp"
#include "support/random_program.hpp"
#include "util/socket.hpp"

// The linker sends the library's TCP data here, to plant a cable that changes a byte.
namespace {
std::atomic<const char*> corrupted_subnet = nullptr;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" ssize_t __real_sendmsg(int fd, const msghdr* message, int flags);
extern "C" ssize_t __wrap_sendmsg(int fd, const msghdr* message, int flags) {
  const char* subnet = corrupted_subnet;
  const iovec first = message->msg_iov[0];
  if (subnet == nullptr || first.iov_len < 1000 ||
      !rw::Socket(rw::Fd(::dup(fd))).local_address().host.starts_with(subnet)) {
    return __real_sendmsg(fd, message, flags);
  }
  std::string bytes(static_cast<const char*>(first.iov_base), first.iov_len);
  bytes[999] ^= 1;
  return ::send(fd, bytes.data(), bytes.size(), flags);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class Faults : public Bed {
 protected:
  /// Start-up must fit into it too.
  rw_options impatient() const {
    rw_options options = RW_OPTIONS_INIT;
    options.timeout = is_emulated ? 16 : 4;
    return options;
  }

  testing::Matcher<std::string> names_ends_of(int cable) const {
    const int low = std::min(along(cable), along(cable + 1));
    const int high = std::max(along(cable), along(cable + 1));
    return ContainsRegex(fmt::format(R"(rank {0} \(host{0} [^)]*\) and rank {1} \(host{1} )", low, high));
  }

  void expect_a_line_without(int cable, const std::string& cause) const {
    Comm comm = create(impatient());
    if (rank == along(cable)) {
      EXPECT_THAT(rw_comm_transport_reason(comm.get(), along(cable + 1)),
                  AllOf(HasSubstr("relayed by"), names_ends_of(cable), ContainsRegex("is dead: .*" + cause)));
    }
    run_random_program(comm.get(), 3, kCallsInARound, 50'000);
    comm.reset();

    rw_options strict = impatient();
    strict.fallback = "error";
    EXPECT_FALSE(try_create(strict));
    EXPECT_THAT(rw_last_error(nullptr), AllOf(names_ends_of(cable), HasSubstr("RANKWIRE_FALLBACK=error")));
  }

  /// Runs `body` in a process of its own, which is killed once all ranks have got to the end of theirs or have stopped.
  void in_a_child(const std::function<void()>& body) const {
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child == 0) {
      body();
      std::fflush(nullptr);
      ::_exit(HasFailure() ? 1 : 0);
    }
    int status = 0;
    ::waitpid(child, &status, WUNTRACED);
    meet();
    if (WIFSTOPPED(status)) {
      ::kill(child, SIGKILL);
      ::waitpid(child, nullptr, 0);
    }
    EXPECT_TRUE(status == 0 || WIFSTOPPED(status) || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
  }
};

rw_status sum(rw_comm* comm) {
  std::vector<float> values(20'000, 1);
  return rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_F32, RW_SUM, nullptr);
}

TEST_F(Faults, ACablePulledBeforeStartUpLeavesALine) {
  set_cable(1, "off");
  expect_a_line_without(1, "no carrier");
  set_cable(1, "on");
}

TEST_F(Faults, ACableThatLosesEveryPacketAtStartUpLeavesALine) {
  set_cable(2, "drop");
  expect_a_line_without(2, "");
  set_cable(2, "on");
}

TEST_F(Faults, OneRanksWrongProbeStrikesTheCableOutOnAllRanks) {
  if (is_emulated) GTEST_SKIP() << "the fault is planted in TCP";
  if (rank == along(0)) corrupted_subnet = "10.1.";
  expect_a_line_without(0, "wrong bytes, the first at 999");
  corrupted_subnet = nullptr;
}

TEST_F(Faults, ACableCutInMidRunIsNamedOnEveryRankWithTheCall) {
  for (const char* fault : {"off", "drop"}) {
    Comm comm = create(impatient());
    for (int call = 0; call < 4; ++call) EXPECT_RW_OK(comm.get(), sum(comm.get()));
    set_cable(0, fault);
    EXPECT_EQ(sum(comm.get()), RW_ERROR_LINK);
    EXPECT_THAT(rw_last_error(comm.get()),
                AllOf(HasSubstr("all_reduce #5"), names_ends_of(0), HasSubstr("loses every packet")));
    EXPECT_THAT(culprits(comm.get()), UnorderedElementsAre(along(0), along(1)));
    comm.reset();
    set_cable(0, "on");
  }
}

TEST_F(Faults, ACutBetweenTwoRelaysOutsideTheCommunicatorIsNamed) {
  if (order.size() < 6) GTEST_SKIP() << "no route has two relays";
  const Comm comm = create(impatient());
  Comm pair = split(comm.get(), {along(0), along(3)});
  set_cable(1, "drop");
  if (pair) {
    EXPECT_EQ(sum(pair.get()), RW_ERROR_LINK);
    EXPECT_THAT(rw_last_error(pair.get()), AllOf(HasSubstr("all_reduce #1"), names_ends_of(1)));
  }
  pair.reset();
  set_cable(1, "on");
}

TEST_F(Faults, ARelayThatStopsOrDiesIsNamedAndNotItsCables) {
  if (order.size() < 4 || is_emulated) GTEST_SKIP() << "it needs a relay, and is slow";
  for (const int signal : {SIGSTOP, SIGKILL}) {
    for (const bool from_outside : {false, true}) {
      in_a_child([&] {
        rw_comm* whole = create(impatient()).release();
        rw_comm* comm = from_outside ? split(whole, {along(0), along(2)}).release() : whole;
        if (rank == along(1)) sleep_seconds(0.2), ::raise(signal);
        if (comm == nullptr) return sleep_seconds(signal == SIGSTOP ? 5.5 : 2);
        sleep_seconds(0.4);
        EXPECT_NE(sum(comm), RW_OK);
        EXPECT_THAT(rw_last_error(comm),
                    AllOf(ContainsRegex(fmt::format("rank {}[ ,)]", along(1))), testing::Not(HasSubstr("loses"))));
        sleep_seconds(0.2);
      });
    }
  }
}

TEST_F(Faults, ANamedDeviceThatIsAbsentOnOneHostIsRefusedOnAll) {
  rw_options options = RW_OPTIONS_INIT;
  if (rank == 1) (is_emulated ? options.adapters : options.interfaces) = is_emulated ? "rxe,mlx5_9" : "=mgmt0,eth9";
  EXPECT_FALSE(try_create(options));
  EXPECT_THAT(rw_last_error(nullptr), ContainsRegex("of rank 1 on host1 names (mlx5_9|eth9), which is absent"));
}

void limit_locked_memory(rlim_t bytes) {
  const rlimit limit{bytes, bytes};
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> no_capabilities{};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  ASSERT_EQ(::syscall(SYS_capset, &header, no_capabilities.data()), 0);
}

TEST_F(Faults, UnderAMemlockLimitOf8MiBARingRunsAndSaysHow) {
  if (!is_emulated) GTEST_SKIP() << "there is no RDMA device";
  in_a_child([&] {
    limit_locked_memory(8 << 20);
    const Comm comm = create();
    EXPECT_RW_OK(comm.get(), sum(comm.get()));
    EXPECT_THAT(rw_comm_transport_reason(comm.get(), (rank + 1) % size), HasSubstr("is only 8192 KiB"));
  });
}

TEST_F(Faults, AMemlockLimitThatIsTooLowIsReportedWithWhatIsNeeded) {
  if (!is_emulated) GTEST_SKIP() << "there is no RDMA device";
  in_a_child([&] {
    if (rank == 1) limit_locked_memory(1 << 20);
    EXPECT_FALSE(try_create());
    EXPECT_THAT(rw_last_error(nullptr),
                ContainsRegex(fmt::format("rank 1 cannot start: .* limit is 1024 KiB, and this rank needs about {} KiB",
                                          size == 3 ? 2432 : 7296)));
  });
}

}  // namespace
}  // namespace rw::test
