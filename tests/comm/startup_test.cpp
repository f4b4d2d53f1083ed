#include <netdb.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include <thread>

#include "support/ranks.hpp"
#include "util/socket.hpp"

// The linker sends the library's calls here, to plant faults: shared memory that looks fine and loses every byte,
// a signal in the middle of start-up, and sockets that fill as soon as a real network's do.
namespace {
bool shared_memory_is_broken = false;
int signal_at_first_mapping = 0;
int signal_at_first_file = 0;
int socket_buffer_bytes = 0;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" void* __real_mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset);
extern "C" void* __wrap_mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset) {
  if (signal_at_first_mapping != 0) ::raise(signal_at_first_mapping);
  if (shared_memory_is_broken && fd >= 0)
    return __real_mmap(address, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return __real_mmap(address, bytes, protection, flags, fd, offset);
}
extern "C" int __real_memfd_create(const char* name, unsigned flags);
extern "C" int __wrap_memfd_create(const char* name, unsigned flags) {
  if (signal_at_first_file != 0) ::raise(signal_at_first_file);
  return __real_memfd_create(name, flags);
}
extern "C" int __real_setsockopt(int fd, int level, int option, const void* value, socklen_t length);
extern "C" int __wrap_setsockopt(int fd, int level, int option, const void* value, socklen_t length) {
  if (socket_buffer_bytes != 0) __real_setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &socket_buffer_bytes, sizeof(int));
  return __real_setsockopt(fd, level, option, value, length);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

void expect_create_to_fail(rw_status status, const testing::Matcher<std::string>& message) {
  rw_comm* comm = nullptr;
  EXPECT_EQ(rw_comm_create(nullptr, &comm), status);
  EXPECT_THAT(rw_last_error(nullptr), message);
  EXPECT_EQ(comm, nullptr);
}

int sum_of(rw_comm* comm, std::int32_t value) {
  EXPECT_RW_OK(comm, rw_all_reduce(comm, &value, &value, 1, RW_I32, RW_SUM, nullptr));
  return value;
}

/// The addresses on which this process accepts IP connections.
std::vector<std::string> listening_ips() {
  std::vector<std::string> ips;
  for (int fd = 3; fd < 256; ++fd) {
    int is_listening = 0;
    socklen_t length = sizeof is_listening;
    if (::getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &is_listening, &length) != 0 || is_listening == 0) continue;
    sockaddr_storage storage{};
    auto* const address = reinterpret_cast<sockaddr*>(&storage);
    length = sizeof storage;
    if (::getsockname(fd, address, &length) != 0 || storage.ss_family == AF_UNIX) continue;
    std::array<char, NI_MAXHOST> ip{};
    ::getnameinfo(address, length, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST);
    ips.emplace_back(ip.data());
  }
  return ips;
}

/// A job that only RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT describe.
Job by_hand(int size, int port) {
  return {size,
          {{"MASTER_ADDR", "127.0.0.1"},
           {"MASTER_PORT", std::to_string(port)},
           {"LOCAL_WORLD_SIZE", ""},
           {"RANKWIRE_JOB_ID", ""}}};
}

TEST(Startup, TheFourVariablesSufficeEvenIfAnotherProgramHoldsThePort) {
  const auto holder = Socket::listen({"127.0.0.1", 0});
  run_processes(by_hand(3, holder->local_address().port), [](int rank) {
    for (int again = 0; again < 5; ++again) {
      rw_comm* comm = nullptr;
      ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
      EXPECT_EQ(sum_of(comm, rank), 3);
      rw_comm_destroy(comm);
    }
  });
  EXPECT_FALSE(*holder->accept());
}

TEST(Startup, TwoJobsOnOneHostDoNotMix) {
  const std::array holders = {Socket::bind({"127.0.0.1", 0}), Socket::bind({"127.0.0.1", 0})};
  const std::array ports = {holders[0]->local_address().port, holders[1]->local_address().port};
  run_processes(by_hand(6, 1), [&](int process) {
    ::setenv("RANK", std::to_string(process / 2).c_str(), 1);
    ::setenv("WORLD_SIZE", "3", 1);
    ::setenv("MASTER_PORT", std::to_string(ports[process % 2]).c_str(), 1);
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    EXPECT_EQ(sum_of(comm, 1 << process), 0b10101 << process % 2);
    rw_comm_destroy(comm);
  });
}

TEST(Startup, AOneHostJobListensOnNoNetworkEvenWhileARankIsLate) {
  const auto port = Socket::bind({"127.0.0.1", 0});
  Job job = by_hand(2, port->local_address().port);
  job.variables["RANKWIRE_TRANSPORT"] = "tcp";
  run_processes(job, [](int rank) {
    std::atomic<bool> started = false;
    std::thread watcher([&] {
      for (; !started; sleep_seconds(0.01)) EXPECT_THAT(listening_ips(), testing::Each("127.0.0.1"));
    });
    if (rank == 1) sleep_seconds(1.3);
    rw_comm* comm = nullptr;
    EXPECT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    started = true;
    watcher.join();
    EXPECT_THAT(listening_ips(), testing::Each("127.0.0.1"));
    rw_comm_destroy(comm);
  });
}

TEST(Startup, EveryMissingRankIsListedAtTheDeadlineRankZeroIncluded) {
  run_processes({5, {{"RANKWIRE_TIMEOUT", "1"}}}, [](int rank) {
    if (rank == 0 || rank == 3) return;
    const Clock::time_point start = Clock::now();
    expect_create_to_fail(RW_ERROR_TIMEOUT, testing::EndsWith("3 of 5 ranks arrived; missing: rank 0 and rank 3"));
    EXPECT_NEAR(to_seconds(Clock::now() - start), 1.25, 0.75);
    EXPECT_THAT(culprits(nullptr), ElementsAre(0, 3));
  });
}

TEST(Startup, ARankThatDiesOrStopsHalfwayIsNamed) {
  for (const int signal : {SIGKILL, SIGSTOP}) {
    for (const int victim : {0, 2}) {
      run_processes({3, {{"RANKWIRE_TIMEOUT", signal == SIGKILL ? "30" : "1"}}, {victim}}, [&](int rank) {
        if (rank != 0) sleep_seconds(0.05);  // so that rank 0 hosts the bootstrap
        signal_at_first_mapping = rank == victim ? signal : 0;
        expect_create_to_fail(signal == SIGKILL ? RW_ERROR_PEER_FAILED : RW_ERROR_TIMEOUT,
                              HasSubstr(fmt::format("rank {} ", victim)));
        EXPECT_THAT(culprits(nullptr), ElementsAre(victim));
      });
    }
  }
}

// Rank 2 stops while the others of its part wait for its files, and those of the other part wait in the vote.
TEST(Startup, ARankThatStopsHalfwayThroughASplitIsNamedAlone) {
  run_ranks({5, {{"RANKWIRE_TIMEOUT", "2"}}, {2}}, [](rw_comm* comm, int rank) {
    signal_at_first_file = rank == 2 ? SIGSTOP : 0;
    rw_comm* child = nullptr;
    EXPECT_EQ(rw_comm_split(comm, rank / 3, 0, &child), RW_ERROR_TIMEOUT);
    EXPECT_THAT(culprits(comm), ElementsAre(2)) << rw_last_error(comm);
  });
}

TEST(Startup, ARankThatArrivesAfterADeathBlamesOnlyTheDead) {
  for (const int victim : {0, 1}) {
    run_processes({3, {{"RANKWIRE_TIMEOUT", "30"}}, {victim}}, [&](int rank) {
      if (rank == victim) std::thread([] { sleep_seconds(0.3), ::raise(SIGKILL); }).detach();
      sleep_seconds(rank == 0 ? 0 : rank == 1 ? 0.1 : 0.6);
      expect_create_to_fail(RW_ERROR_PEER_FAILED, HasSubstr(fmt::format("rank {} died", victim)));
    });
  }
}

TEST(Startup, ARankThatStopsWhileItHoldsTheMeetingIsNamed) {
  run_processes({3, {{"RANKWIRE_TIMEOUT", "1"}}, {1}}, [](int rank) {
    std::thread stopper([&] {
      sleep_seconds(0.3);
      if (rank == 1) ::raise(SIGSTOP);
    });
    if (rank != 1) sleep_seconds(0.6);
    expect_create_to_fail(RW_ERROR_TIMEOUT, HasSubstr("rank 1 arrived, and then stopped"));
    stopper.join();
  });
}

TEST(Startup, ABackloggedLinkHoldsUpOnlyTheCallsThatUseIt) {
  const SharedMoment received;
  socket_buffer_bytes = 32 * 1024;
  run_ranks({3, {{"RANKWIRE_TRANSPORT", "tcp"}, {"RANKWIRE_TIMEOUT", "5"}}}, [&](rw_comm* comm, int rank) {
    std::vector<char> large(1 << 20);
    char small = 0;
    rw_request* request = nullptr;
    if (rank == 0) {
      ASSERT_RW_OK(comm, rw_isend(comm, large.data(), large.size(), RW_U8, 1, &request));
      EXPECT_RW_OK(comm, rw_recv(comm, &small, 1, RW_U8, 2, nullptr));
      received.mark();
      EXPECT_RW_OK(comm, rw_wait(comm, request));
    } else if (rank == 1) {
      received.await();
      EXPECT_RW_OK(comm, rw_recv(comm, large.data(), large.size(), RW_U8, 0, nullptr));
    } else {
      EXPECT_RW_OK(comm, rw_send(comm, &small, 1, RW_U8, 0, nullptr));
    }
  });
  socket_buffer_bytes = 0;
}

TEST(Startup, OneRanksBadOrDifferentSettingIsToldToAll) {
  run_processes({3}, [](int rank) {
    if (rank == 1) ::setenv("RANKWIRE_REDUCTION", "sloppy", 1);
    expect_create_to_fail(RW_ERROR_INVALID_ARGUMENT,
                          HasSubstr("RANKWIRE_REDUCTION is 'sloppy'; it must be one of exact, fastest"));
  });
  run_processes({3}, [](int rank) {
    if (rank == 2) ::setenv("RANKWIRE_TRANSPORT", "tcp", 1);
    expect_create_to_fail(RW_ERROR_MISMATCH,
                          HasSubstr("rank 0 has RANKWIRE_TRANSPORT=auto and rank 2 has RANKWIRE_TRANSPORT=tcp"));
  });
}

TEST(Startup, RanksThatCannotBeOneJobAreRefused) {
  run_processes({2}, [](int rank) {
    if (rank == 1) ::setenv("WORLD_SIZE", "3", 1), ::setenv("LOCAL_WORLD_SIZE", "3", 1);
    expect_create_to_fail(RW_ERROR_MISMATCH, HasSubstr("disagree on the number of ranks"));
  });
  run_processes({2, {{"RANK", "1"}}},
                [](int) { expect_create_to_fail(RW_ERROR_MISMATCH, HasSubstr("two processes claim to be rank 1")); });
  run_processes({1, {{"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", ""}, {"RANKWIRE_JOB_ID", ""}}}, [](int) {
    expect_create_to_fail(RW_ERROR_INVALID_ARGUMENT, HasSubstr("set MASTER_ADDR and MASTER_PORT"));
  });
}

TEST(Startup, ALinkThatLosesItsProbeIsReplacedOnEveryRankWithAReason) {
  run_processes({3}, [](int rank) {
    shared_memory_is_broken = rank == 1;
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    for (int peer = 0; peer < 3; ++peer) {
      EXPECT_STREQ(rw_comm_transport(comm, peer), peer == rank ? "self" : peer == 1 || rank == 1 ? "tcp" : "shm");
    }
    EXPECT_THAT(rw_comm_transport_reason(comm, rank == 1 ? 0 : 1), HasSubstr("the probe never arrived"));
    std::vector<std::int32_t> values(500'000, rank);
    EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_I32, RW_SUM, nullptr));
    EXPECT_EQ(std::count(values.begin(), values.end(), 3), values.size());
    rw_comm_destroy(comm);
  });
}

TEST(Startup, WithFallbackErrorEveryRankRefusesInstead) {
  run_processes({3, {{"RANKWIRE_FALLBACK", "error"}}}, [](int rank) {
    shared_memory_is_broken = rank == 1;
    expect_create_to_fail(RW_ERROR_LINK, AllOf(HasSubstr("rank 1"), HasSubstr("RANKWIRE_FALLBACK=error")));
  });
}

TEST(Startup, SeventyRanksStartAndAgree) {
  run_ranks({70}, [](rw_comm* comm, int rank) {
    EXPECT_EQ(sum_of(comm, rank), 69 * 70 / 2);
    std::vector<std::int32_t> values(50'000, 1);
    EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_I32, RW_SUM, nullptr));
    EXPECT_EQ(std::count(values.begin(), values.end(), 70), values.size());
  });
}

}  // namespace
}  // namespace rw::test
