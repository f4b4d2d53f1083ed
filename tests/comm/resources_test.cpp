// What the library costs its process: calls on the fast path, memory, and what is left afterwards.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/ranks.hpp"
#include "support/sanitizers.hpp"

// The linker sends the library's allocations and locks through these.
namespace {
thread_local int allocations = 0;
thread_local int locks = 0;
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" void* __real__Znwm(size_t bytes);
extern "C" void* __wrap__Znwm(size_t bytes) { return ++allocations, __real__Znwm(bytes); }
extern "C" int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
extern "C" int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) { return ++locks, __real_pthread_mutex_lock(mutex); }
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

/// Any further system call on this thread kills the process, but for exiting.
bool forbid_system_calls() {
  std::vector<sock_filter> filter = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/// Rank 1 has always done its part before rank 0 calls, so rank 0 never waits: what is left is the fast path.
TEST(Resources, TheFastPathMakesNoAllocationLockOrSystemCall) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers make calls of their own";
  constexpr std::size_t kCount = 10'000;
  const SharedMoment peer_is_ready;
  run_ranks({2, {{"RANKWIRE_SCHEDULE", "one-shot"}}, {1}}, [&](rw_comm* comm, int rank) {
    std::vector<float> in(2 * kCount, 1);
    std::vector<float> out(2 * kCount);
    if (rank == 1) {
      rw_broadcast(comm, in.data(), in.data(), kCount, RW_F32, 1, nullptr);
      rw_send(comm, in.data(), 2, RW_F32, 0, nullptr);
      rw_request* request = nullptr;
      rw_iall_reduce(comm, in.data(), out.data(), kCount, RW_F32, RW_SUM, &request);
      peer_is_ready.mark();
      ::pause();
    }
    peer_is_ready.await();
    ASSERT_GT(allocations, 0) << "allocations are not being counted";
    ASSERT_GT(locks, 0) << "locks are not being counted";
    ASSERT_TRUE(forbid_system_calls());
    allocations = locks = 0;
    const bool succeeded = rw_broadcast(comm, nullptr, out.data(), kCount, RW_F32, 1, nullptr) == RW_OK &&
                           rw_send_recv(comm, in.data(), 2, 1, out.data(), 2, 1, RW_F32, nullptr) == RW_OK &&
                           rw_all_reduce(comm, in.data(), out.data(), kCount, RW_F32, RW_SUM, nullptr) == RW_OK;
    ::_exit(succeeded && out[kCount - 1] == 2 && allocations == 0 && locks == 0 ? 0 : 1);
  });
}

TEST(Resources, NoCollectiveAllocatesAtAnySize) {
  run_ranks({2}, [](rw_comm* comm, int) {
    constexpr std::size_t kMax = 1 << 20;
    std::vector<float> in(2 * kMax);
    std::vector<float> out(2 * kMax);
    void* shared = nullptr;
    ASSERT_RW_OK(comm, rw_alloc(comm, 4 * kMax, &shared));
    // A stall of many milliseconds is reported to the monitor, which is not the fast path; so the best pass counts.
    int fewest = INT_MAX;
    for (int pass = 0; pass < 10; ++pass) {
      allocations = 0;
      for (std::size_t count = 1; count <= kMax; count *= 16) {
        const std::array counts = {count, count};
        rw_all_reduce(comm, in.data(), out.data(), count, RW_F32, RW_SUM, nullptr);
        rw_all_reduce(comm, shared, shared, count, RW_BF16, RW_AVG, nullptr);
        rw_reduce(comm, in.data(), out.data(), count, RW_F32, RW_MAX, pass % 2, nullptr);
        rw_reduce_scatter(comm, in.data(), out.data(), count, RW_F32, RW_SUM, nullptr);
        rw_all_gather_v(comm, in.data(), out.data(), counts.data(), nullptr, RW_F32, nullptr);
        rw_all_to_all(comm, in.data(), out.data(), count, RW_F32, nullptr);
        rw_barrier(comm, nullptr);
      }
      fewest = std::min(fewest, allocations);
    }
    EXPECT_STREQ(rw_last_error(comm), "");
    EXPECT_EQ(fewest, 0);
  });
}

long status_kib(const std::string& key) {
  std::ifstream status("/proc/self/status");
  long kib = 0;
  for (std::string word; status >> word && word != key;) continue;
  status >> kib;
  return kib;
}

TEST(Resources, EightRanksUseUnder64MiBEachWhateverTheMessage) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers use memory of their own";
  for (const char* transport : {"shm", "tcp"}) {
    run_processes({8, {{"RANKWIRE_TRANSPORT", transport}}}, [](int rank) {
      constexpr std::size_t kCount = 20 << 20;
      std::vector<float> values(kCount, 1);
      const long before = status_kib("VmRSS:");
      rw_comm* comm = nullptr;
      ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
      EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), kCount, RW_F32, RW_SUM, nullptr));
      EXPECT_RW_OK(comm, rw_all_to_all(comm, values.data(), values.data(), kCount / 8, RW_F32, nullptr));
      for (int shift = 0; shift < 8; ++shift) {
        EXPECT_RW_OK(comm, rw_send_recv(comm, values.data(), kCount / 8, (rank + shift) % 8, values.data(), kCount / 8,
                                        (rank + 8 - shift) % 8, RW_F32, nullptr));
      }
      EXPECT_GT(before, 80 << 10);
      EXPECT_LT(status_kib("VmHWM:") - before, 64 << 10);
      rw_comm_destroy(comm);
    });
  }
}

/// Our shared mappings. Each must be a memfd, which vanishes with its last user however that ends.
int shared_mappings() {
  std::ifstream maps("/proc/self/maps");
  int count = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find(" rw-s ") == std::string::npos) continue;
    EXPECT_THAT(line, testing::HasSubstr("/memfd:rankwire"));
    ++count;
  }
  return count;
}

TEST(Resources, NothingIsLeftAfterADestroyEvenOfAFailedCommunicator) {
  for (const char* transport : {"shm", "tcp"}) {
    run_processes({3, {{"RANKWIRE_TRANSPORT", transport}}}, [](int rank) {
      const auto descriptors = entries_in("/proc/self/fd");
      for (int round = 0; round < 10; ++round) {
        rw_comm* comm = nullptr;
        rw_comm* child = nullptr;
        rw_request* request = nullptr;
        void* buffer = nullptr;
        ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
        ASSERT_RW_OK(comm, rw_alloc(comm, 1 << 20, &buffer));
        EXPECT_GT(shared_mappings(), 0);
        ASSERT_RW_OK(comm, rw_comm_split(comm, 0, 0, &child));
        if (rank == round % 4) rw_irecv(child, buffer, 1, RW_U8, (rank + 1) % 3, &request);  // left unfinished
        rw_comm_destroy(child);
        EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
        rw_comm_destroy(comm);
      }
      EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
      EXPECT_EQ(shared_mappings(), 0);
      sleep_seconds(0.05);  // a joined thread stays listed for a moment
      EXPECT_TRUE(kSanitized || entries_in("/proc/self/task") == 1);
    });
  }
}

}  // namespace
}  // namespace rw::test
