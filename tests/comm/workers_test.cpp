// Ranks with several cores, or under a quota. The linker gives the library a made-up machine.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <fstream>

#include "api/handle.hpp"
#include "reduce/types.hpp"
#include "support/random_program.hpp"
#include "support/ranks.hpp"
#include "support/reference.hpp"
#include "support/sanitizers.hpp"

namespace {

constexpr int kFirstCpu = 4000;  // No real machine has facts on these.
int made_up_cpus = 8;
std::vector<rw::topology::system::CpuQuota> made_up_quotas;
std::set<int> workers_cpus;

/// While set, a worker is slow with its piece of a fold, and the caller lets the first one begin.
std::atomic<bool> are_folds_slow = false;
std::atomic<int> folds_by_workers = 0;
thread_local int slow_yields = -1;  // Counts from 0 on.

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" int __wrap_sched_getaffinity(pid_t, size_t bytes, cpu_set_t* cpus) {
  CPU_ZERO_S(bytes, cpus);
  for (int cpu = 0; cpu < made_up_cpus; ++cpu) CPU_SET_S(kFirstCpu + cpu, bytes, cpus);
  return 0;
}

extern "C" int __wrap_pthread_setaffinity_np(pthread_t, size_t bytes, const cpu_set_t* cpus) {
  workers_cpus.clear();
  for (int cpu = 0; cpu < static_cast<int>(bytes) * CHAR_BIT; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, cpus)) workers_cpus.insert(cpu - kFirstCpu);
  }
  return 0;
}

extern "C" int __real_sched_yield();
extern "C" int __wrap_sched_yield() {
  if (slow_yields < 0) return __real_sched_yield();
  ++slow_yields;
  return ::usleep(50);
}

std::vector<rw::topology::system::CpuQuota> read_made_up_quotas(const rw::topology::system::SystemRoot&) asm(
    "__wrap__ZN2rw8topology6system15read_cpu_quotasERKNS1_10SystemRootE");
std::vector<rw::topology::system::CpuQuota> read_made_up_quotas(const rw::topology::system::SystemRoot&) {
  return made_up_quotas;
}

/// With no caches known, chunks have the same size on every machine.
rw::topology::system::Cores read_no_cores(const rw::topology::system::SystemRoot&) asm(
    "__wrap__ZN2rw8topology6system10read_coresERKNS1_10SystemRootE");
rw::topology::system::Cores read_no_cores(const rw::topology::system::SystemRoot&) { return {}; }

extern "C" void* __real__ZN2rw6reduce6Folder6chooseE8rw_dtype5rw_op(rw_dtype type, rw_op op);
extern "C" void* __wrap__ZN2rw6reduce6Folder6chooseE8rw_dtype5rw_op(rw_dtype type, rw_op op) {
  const bool is_worker = ::gettid() != ::getpid();
  if (is_worker) ++folds_by_workers;
  if (are_folds_slow && is_worker) ::usleep(20'000);
  for (int naps = 0; are_folds_slow && folds_by_workers == 0 && naps < 5000; ++naps) ::usleep(1000);
  return __real__ZN2rw6reduce6Folder6chooseE8rw_dtype5rw_op(type, op);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

using testing::ElementsAre;

constexpr std::size_t kMiB = 1 << 20;

class Workers : public testing::Test {
 protected:
  Workers() {
    made_up_cpus = 8;
    made_up_quotas = {};
  }

  static Job job(int size, Variables variables = {}) {
    variables.insert({"OMP_NUM_THREADS", ""});
    return {size, std::move(variables)};
  }
};

std::string field_of(const std::filesystem::path& task, const std::string& key) {
  std::ifstream status(task / "status");
  std::string word;
  while (status >> word && word != key) continue;
  status >> word;
  return word;
}

/// One field of /proc's status for each of this process's workers.
std::vector<std::string> of_workers(const std::string& key) {
  sleep_seconds(0.1);  // They name themselves, fall asleep and vanish in their own time.
  std::vector<std::string> values;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (field_of(task, "Name:") == "rw-worker") values.push_back(field_of(task, key));
  }
  return values;
}

std::size_t worker_count() { return of_workers("State:").size(); }

void sum_ones(rw_comm* comm, std::size_t bytes = 8 * kMiB) {
  std::vector<float> values(bytes / sizeof(float), 1);
  ASSERT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_F32, RW_SUM, nullptr));
  EXPECT_EQ(std::ranges::count(values, static_cast<float>(rw_comm_size(comm))), std::ssize(values));
}

/// Every rank's operand, of a length that is a multiple of nothing, and their fold. Make it before the ranks.
struct Sum {
  Sum(rw_dtype of_type, rw_op by_op, int size)
      : type(of_type), op(by_op), count(size * kMiB / reduce::kTypeBytes[type] + 4099) {
    for (int rank = 0; rank < size; ++rank) operands.push_back(awkward_data(type, count, rank));
    expected = reference_fold(type, op, operands);
  }

  void check(rw_comm* comm, std::byte* in, std::byte* out) const {
    std::ranges::copy(operands[rw_comm_rank(comm)], in);
    ASSERT_RW_OK(comm, rw_all_reduce(comm, in, out, count, type, op, nullptr));
    EXPECT_EQ(first_difference(out, expected), -1) << reduce::kTypeNames[type];
  }

  rw_dtype type;
  rw_op op;
  std::size_t count;
  std::vector<Bytes> operands;
  Bytes expected;
};

TEST_F(Workers, GiveTheSameBitsInEverySchedule) {
  made_up_cpus = 9;
  const std::array sums = {Sum(RW_F32, RW_SUM, 3), Sum(RW_BF16, RW_AVG, 3), Sum(RW_F64, RW_MAX, 3)};
  for (const Variables& variables : std::vector<Variables>{{},
                                                           {{"RANKWIRE_SCHEDULE", "one-shot"}},
                                                           {{"RANKWIRE_SCHEDULE", "chain"}},
                                                           {{"RANKWIRE_SCHEDULE", "tree"}},
                                                           {{"RANKWIRE_TRANSPORT", "tcp"}}}) {
    run_ranks(job(3, variables), [&](rw_comm* comm, int) {
      std::fesetround(FE_UPWARD);  // which the workers inherit
      Bytes ordinary(8 * kMiB);
      void* shared = nullptr;
      ASSERT_RW_OK(comm, rw_alloc(comm, ordinary.size(), &shared));
      for (const Sum& sum : sums) {
        for (std::byte* room : {ordinary.data(), static_cast<std::byte*>(shared)}) {
          sum.check(comm, room + 1, room + 4 * kMiB + 3);
          sum.check(comm, room, room);
        }
      }
    });
  }
}

TEST_F(Workers, ServeEveryKindOfCall) {
  run_ranks(job(2), [](rw_comm* comm, int rank) {
    constexpr std::size_t kCount = kMiB / 2 + 5;
    const auto block = [](int from, int to) { return awkward_data(RW_F32, kCount, 10 * from + to); };
    const int peer = 1 - rank;
    Bytes in = block(rank, 0);
    const std::size_t bytes = in.size();
    std::ranges::copy(block(rank, 1), std::back_inserter(in));
    Bytes out(2 * bytes);
    const auto expect_blocks = [&](int to) {
      for (const int from : {0, 1}) EXPECT_EQ(first_difference(&out[from * bytes], block(from, to)), -1);
      std::ranges::fill(out, std::byte{});
    };
    ASSERT_RW_OK(comm, rw_all_gather(comm, in.data(), out.data(), kCount, RW_F32, nullptr));
    expect_blocks(0);
    ASSERT_RW_OK(comm, rw_all_to_all(comm, in.data(), out.data(), kCount, RW_F32, nullptr));
    expect_blocks(rank);
    ASSERT_RW_OK(comm, rw_reduce_scatter(comm, in.data(), out.data(), kCount, RW_F32, RW_SUM, nullptr));
    EXPECT_EQ(first_difference(out.data(), reference_fold(RW_F32, RW_SUM, {block(0, rank), block(1, rank)})), -1);

    // Only rank 0 has a long block, so the two would cut their messages differently.
    const std::array<std::size_t, 2> counts = {rank == 0 ? kCount : 50'000, 50'000};
    const std::array<std::size_t, 2> offsets = {0, kCount};
    ASSERT_RW_OK(comm, rw_all_to_all_v(comm, in.data(), counts.data(), offsets.data(), out.data(), counts.data(),
                                       offsets.data(), RW_F32, nullptr));
    Bytes expected = block(peer, rank);
    expected.resize(50'000 * sizeof(float));
    EXPECT_EQ(first_difference(&out[peer * bytes], expected), -1);
    run_random_program(comm, 1, 4 * kCallsInARound);
  });
}

/// Rank 0 receives wide chunks over the narrow ones that it sends to a rank that is late.
TEST_F(Workers, AnExchangeInPlaceMayHaveChunksOfTwoSizes) {
  made_up_cpus = 12;
  run_ranks(job(3), [](rw_comm* comm, int rank) {
    constexpr std::size_t kShort = kMiB - 1;
    Bytes buffer(2 * kMiB, std::byte(rank + 1));
    if (rank == 0) {
      // This takes a slot, so the ring fills in the middle of a wide chunk.
      ASSERT_RW_OK(comm, rw_send(comm, buffer.data(), 1, RW_U8, 1, nullptr));
      ASSERT_RW_OK(comm, rw_send_recv(comm, buffer.data(), kShort, 1, buffer.data(), 2 * kMiB, 2, RW_U8, nullptr));
      EXPECT_EQ(first_difference(buffer.data(), Bytes(2 * kMiB, std::byte{3})), -1);
    } else if (rank == 1) {
      sleep_seconds(0.2);
      ASSERT_RW_OK(comm, rw_recv(comm, buffer.data(), 1, RW_U8, 0, nullptr));
      ASSERT_RW_OK(comm, rw_recv(comm, buffer.data(), kShort, RW_U8, 0, nullptr));
      EXPECT_EQ(first_difference(buffer.data(), Bytes(kShort, std::byte{1})), -1);
    } else {
      ASSERT_RW_OK(comm, rw_send(comm, buffer.data(), buffer.size(), RW_U8, 0, nullptr));
    }
  });
}

TEST_F(Workers, HaveFinishedWhenTheCallReturns) {
  const Sum sum(RW_F32, RW_SUM, 2);
  run_ranks(job(2), [&](rw_comm* comm, int) {
    Bytes values(sum.expected.size());
    std::fesetround(FE_UPWARD);
    are_folds_slow = true;
    sum.check(comm, values.data(), values.data());
    EXPECT_GT(folds_by_workers, 0);
  });
}

TEST_F(Workers, KeepToTheirRanksCoresAndSleepBetweenCalls) {
  run_processes(job(2), [](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    sum_ones(comm, kMiB);
    EXPECT_EQ(worker_count(), 0);
    sum_ones(comm);
    EXPECT_THAT(of_workers("State:"), ElementsAre("S", "S", "S"));
    EXPECT_THAT(workers_cpus, ElementsAre(4 * rank, 4 * rank + 1, 4 * rank + 2, 4 * rank + 3));
    for (const std::string& blocked : of_workers("SigBlk:"))
      EXPECT_TRUE(std::stoull(blocked, nullptr, 16) >> (SIGINT - 1) & 1);

    made_up_cpus = 6;  // as after sched_setaffinity
    sum_ones(comm);
    EXPECT_THAT(workers_cpus, testing::SizeIs(rank == 0 ? 4 : 2));
    rw_comm_destroy(comm);
    EXPECT_EQ(worker_count(), 0);
  });
}

TEST_F(Workers, SleepWhileAPeerIsLate) {
  const SharedMoment has_looked;
  run_ranks(job(2), [&](rw_comm* comm, int rank) {
    if (rank == 1) {
      has_looked.await();
      return sum_ones(comm);
    }
    std::thread observer([&] {
      const std::vector<std::string> asleep(3, "S");
      for (int looks = 0; looks < 50 && of_workers("State:") != asleep; ++looks) continue;
      EXPECT_EQ(of_workers("State:"), asleep);
      has_looked.mark();
    });
    sum_ones(comm);
    observer.join();
  });
}

TEST_F(Workers, AreOneSetThatKeepsToTheSmallestShare) {
  run_ranks(job(4), [](rw_comm* comm, int rank) {
    rw_comm* split = nullptr;
    ASSERT_RW_OK(comm, rw_comm_split(comm, rank / 2, 0, &split));
    // This one knows of two ranks only.
    const std::string id = fmt::format("{}-{}", std::getenv("RANKWIRE_JOB_ID"), rank / 2);
    ::setenv("RANKWIRE_JOB_ID", id.c_str(), 1);
    ::setenv("RANK", rank % 2 == 0 ? "0" : "1", 1);
    for (const char* name : {"WORLD_SIZE", "LOCAL_WORLD_SIZE"}) ::setenv(name, "2", 1);
    rw_comm* apart = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &apart));
    for (rw_comm* each : {apart, split, comm}) {
      sum_ones(each);
      EXPECT_EQ(worker_count(), 1);
      EXPECT_THAT(workers_cpus, ElementsAre(2 * rank, 2 * rank + 1));
    }
    rw_comm_destroy(apart);
    rw_comm_destroy(split);
  });
}

TEST_F(Workers, AreLimitedByAQuotaAndByOpenMpsVariable) {
  made_up_quotas = {{1, 6}};
  run_ranks(job(2), [](rw_comm* comm, int) {
    sum_ones(comm);
    EXPECT_EQ(worker_count(), 2);
  });
  // One rank's threads then share the narrow chunks.
  run_processes(job(2), [](int rank) {
    ::setenv("OMP_NUM_THREADS", rank == 0 ? "1" : "2,1", 1);
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    sum_ones(comm);
    EXPECT_EQ(worker_count(), rank);
    rw_comm_destroy(comm);
  });
}

TEST_F(Workers, ThatCannotStartAreDoneWithout) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers choose their threads' stacks";
  run_ranks(job(2), [](rw_comm* comm, int) {
    pthread_attr_t huge_stack;
    ::pthread_attr_init(&huge_stack);
    ::pthread_attr_setstacksize(&huge_stack, std::size_t{1} << 60);
    ASSERT_EQ(::pthread_setattr_default_np(&huge_stack), 0);
    sum_ones(comm);
    EXPECT_EQ(worker_count(), 0);
  });
}

TEST_F(Workers, StartAfreshInAForkedChild) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers do not follow threads that start after such a fork";
  run_ranks(job(2), [](rw_comm* comm, int) {
    sum_ones(comm);
    const pid_t child = ::fork();
    if (child == 0) {
      rw_comm* own = nullptr;
      if (rw_comm_create(nullptr, &own) == RW_OK) sum_ones(own);
      const bool has_workers = worker_count() == 3;
      rw_comm_destroy(own);
      ::_exit(has_workers && !HasFailure() ? 0 : 1);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
    sum_ones(comm);
  });
}

/// Each step is one hand-over to the workers at most.
TEST_F(Workers, GetFewHandOversFor16MiB) {
  made_up_cpus = 16;
  run_ranks(job(2), [](rw_comm* comm, int) {
    std::uint64_t& steps = comm->communicator->engine().work_.steps_done;
    void* shared = nullptr;
    ASSERT_RW_OK(comm, rw_alloc(comm, 16 * kMiB, &shared));
    steps = 0;
    sum_ones(comm, 16 * kMiB);
    EXPECT_EQ(steps, 16 * 3) << "a send, a fold and a reply for each 512 KiB of a slice";
    steps = 0;
    ASSERT_RW_OK(comm, rw_all_reduce(comm, shared, shared, 4 * kMiB, RW_F32, RW_SUM, nullptr));
    EXPECT_EQ(steps, 2 * 3) << "a fold and two empty messages for each 4 MiB";
  });
}

TEST_F(Workers, LeaveEightRanksUnder64MiBEach) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers use memory of their own";
  made_up_cpus = 32;
  run_processes(job(8), [](int rank) {
    constexpr std::size_t kBlock = 2 * kMiB;
    Bytes values(8 * kBlock);
    const long before = std::stol(field_of("/proc/self", "VmRSS:"));
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_U8, RW_SUM, nullptr));
    for (int shift = 0; shift < 8; ++shift) {
      EXPECT_RW_OK(comm, rw_send_recv(comm, values.data(), kBlock, (rank + shift) % 8, values.data(), kBlock,
                                      (rank + 8 - shift) % 8, RW_U8, nullptr));
    }
    EXPECT_EQ(worker_count(), 3);
    EXPECT_LT(std::stol(field_of("/proc/self", "VmHWM:")) - before, 64 << 10);
    rw_comm_destroy(comm);
  });
}

/// Each yield takes at least 50 µs here, so their number bounds the time before the first sleep.
TEST_F(Workers, UnderTooSmallAQuotaAWaitSoonSleeps) {
  made_up_quotas = {{1, 1.5}};
  const SharedMoment is_waiting;
  run_ranks(job(2), [&](rw_comm* comm, int rank) {
    EXPECT_EQ(comm->communicator->engine().spins_, 0);
    if (rank == 0) {
      slow_yields = 0;
      is_waiting.mark();
    } else {
      is_waiting.await();
      sleep_seconds(0.05);
    }
    int value = 0;
    ASSERT_RW_OK(comm, rw_broadcast(comm, &value, &value, 1, RW_I32, 1, nullptr));
    EXPECT_LE(slow_yields, 3);
  });
}

}  // namespace
}  // namespace rw::test
