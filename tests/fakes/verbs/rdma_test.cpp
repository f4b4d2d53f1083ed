// Whole communicators on the hostile NIC. Their ranks are threads, since its queue pairs are all in one process.
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <barrier>
#include <cmath>
#include <csignal>
#include <thread>

#include "api/handle.hpp"
#include "fakes/verbs/fake_verbs.hpp"
#include "support/random_program.hpp"
#include "support/ranks.hpp"
#include "support/reference.hpp"
#include "support/sanitizers.hpp"
#include "util/random.hpp"

namespace {
thread_local std::size_t copied_bytes = 0;
thread_local std::size_t allocations = 0;
}  // namespace

// The linker sends the library's copies and allocations here. The fake's own do not come.
// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" void* __real_memmove(void* to, const void* from, std::size_t bytes);
extern "C" void* __real__Znwm(std::size_t bytes);
extern "C" void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
  copied_bytes += bytes;
  return __real_memmove(to, from, bytes);
}
extern "C" void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) {
  return __wrap_memmove(to, from, bytes);
}
extern "C" void* __wrap__Znwm(std::size_t bytes) { return ++allocations, __real__Znwm(bytes); }
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::size_t kLarge = (4 << 20) + 4100;
/// Headers, grants and heartbeats.
constexpr std::size_t kFewBytes = 4096;

Bytes data_of(int rank) { return awkward_data(RW_U8, kLarge, rank + 1); }

class Rdma : public testing::Test {
 protected:
  Rdma() {
    options.transport = "verbs";
    options.job_id = job_id_.c_str();
    options.timeout = 60;
    fake_verbs::with_state([](fake_verbs::State& state) { state = {.locked_bytes = state.locked_bytes}; });
  }

  ~Rdma() override {
    EXPECT_EQ(fake_verbs::state().misuses, 0);
    for (const char* name : {"NCCL_IB_TC", "NCCL_IB_SL", "NCCL_IB_PKEY"}) ::unsetenv(name);
  }

  /// `comm` is null if it could not be made.
  void try_ranks(int size, const std::function<void(rw_comm* comm, int rank)>& body) {
    together.emplace(size);
    std::vector<std::jthread> threads;
    threads.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        rw_options own = options;
        own.rank = rank;
        own.size = size;
        rw_comm* comm = nullptr;
        static_cast<void>(rw_comm_create(&own, &comm));
        const Comm owner(comm, rw_comm_destroy);
        body(comm, rank);
      });
    }
  }

  void ranks(int size, const std::function<void(rw_comm* comm, int rank)>& body) {
    try_ranks(size, [&](rw_comm* comm, int rank) {
      ASSERT_NE(comm, nullptr) << rw_last_error(nullptr);
      body(comm, rank);
    });
  }

  static std::byte* allocate(rw_comm* comm, std::size_t bytes) {
    void* buffer = nullptr;
    EXPECT_RW_OK(comm, rw_alloc(comm, bytes, &buffer));
    return static_cast<std::byte*>(buffer);
  }

  /// Makes a broadcast, an all-gather and a send, checks their bytes, and gives what this rank's CPU copied in each.
  static std::array<std::size_t, 3> move_large(rw_comm* comm, int rank, int size, bool is_shared) {
    Bytes ordinary(size * kLarge);
    std::byte* const shared = allocate(comm, ordinary.size());
    std::byte* const buffer = is_shared ? shared : ordinary.data();
    const Bytes own = data_of(rank);
    const auto copied_in = [&](std::size_t own_offset, const auto& call) {
      std::fill_n(buffer, ordinary.size(), std::byte{0});
      std::ranges::copy(own, buffer + own_offset);
      copied_bytes = 0;
      EXPECT_RW_OK(comm, call());
      return copied_bytes;
    };
    std::array<std::size_t, 3> copied{};
    copied[0] = copied_in(0, [&] { return rw_broadcast(comm, buffer, buffer, kLarge, RW_U8, 1, nullptr); });
    EXPECT_EQ(first_difference(buffer, data_of(1)), -1);
    copied[1] = copied_in(rank * kLarge,
                          [&] { return rw_all_gather(comm, buffer + rank * kLarge, buffer, kLarge, RW_U8, nullptr); });
    for (int peer = 0; peer < size; ++peer) EXPECT_EQ(first_difference(buffer + peer * kLarge, data_of(peer)), -1);
    copied[2] = copied_in(0, [&] {
      return rank == 0   ? rw_send(comm, buffer, kLarge, RW_U8, 1, nullptr)
             : rank == 1 ? rw_recv(comm, buffer + 100, kLarge, RW_U8, 0, nullptr)
                         : RW_OK;
    });
    if (rank == 1) {
      EXPECT_EQ(first_difference(buffer + 100, data_of(0)), -1);
    }
    EXPECT_RW_OK(comm, rw_free(comm, shared));
    return copied;
  }

  static void hold(const std::byte* start, std::size_t bytes) {
    fake_verbs::with_state([&](fake_verbs::State& state) { state.held = {start, bytes}; });
  }

  static void await_writes_in_flight() {
    for (const auto due = Deadline::after(20s); fake_verbs::state().bytes_in_flight < 100'000 && !due.passed();)
      std::this_thread::sleep_for(1ms);
  }

  rw_options options = RW_OPTIONS_INIT;
  std::optional<std::barrier<>> together;

 private:
  std::string job_id_ = random_name();
};

TEST_F(Rdma, EveryCollectiveGivesTheReferencesBits) {
  ranks(3, [](rw_comm* comm, int) { run_random_program(comm, 5, 150, 400'000); });
}

TEST_F(Rdma, AnExchangeOf8KiBIsOneChainEachWayAndAllocatesNothing) {
  constexpr int kCalls = 100;
  ranks(2, [&](rw_comm* comm, int) {
    std::vector<float> values(2048);
    const auto sum = [&] {
      EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_F32, RW_SUM, nullptr));
    };
    for (int call = 0; call < 10; ++call) sum();
    together->arrive_and_wait();
    const std::uint64_t posts = fake_verbs::state().posts;
    together->arrive_and_wait();
    for (int call = 0; call < kCalls; ++call) {
      const Deadline stall_is_reported = Deadline::after(20ms);  // to the monitor, which allocates
      allocations = 0;
      sum();
      EXPECT_TRUE(allocations == 0 || stall_is_reported.passed());
    }
    together->arrive_and_wait();
    EXPECT_EQ(fake_verbs::state().posts - posts, 2 * kCalls);
  });
}

/// Runs `work` on a thread whose system calls are counted and not made, but for those of the fake's lock and of a
/// thread's end.
int count_system_calls(const std::function<void()>& work) {
  static std::atomic<int> calls;
  std::signal(SIGSYS, [](int) { ++calls; });
  std::vector<sock_filter> filter = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const std::uint32_t call : {SYS_futex, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_madvise, SYS_exit}) {
    filter.insert(filter.end(),
                  {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)});
  }
  filter.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP));
  const sock_fprog program{static_cast<unsigned short>(filter.size()), filter.data()};
  int made = 0;
  std::jthread([&] {
    ::operator delete(::operator new(1));  // A thread's first use of the heap maps memory, and its end is such a use.
    calls = 0;
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    work();
    made = calls;
  }).join();
  return made;
}

TEST_F(Rdma, AnExchangeOf8KiBMakesNoSystemCallUnlessItMustWait) {
  if (kSanitized) GTEST_SKIP() << "the sanitizers make calls of their own";
  ASSERT_EQ(count_system_calls([] { ::getppid(); }), 1);
  ranks(2, [&](rw_comm* comm, int rank) {
    std::vector<float> values(2048, 1);
    const auto sum = [&] {
      EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), values.size(), RW_F32, RW_SUM, nullptr));
    };
    sum();
    together->arrive_and_wait();
    const std::uint64_t posts = fake_verbs::state().posts;
    together->arrive_and_wait();
    if (rank == 1) return sum();
    while (fake_verbs::state().posts == posts || fake_verbs::state().bytes_in_flight != 0) sleep_seconds(0.001);
    sleep_seconds(0.1);
    EXPECT_EQ(count_system_calls(sum), 0);
    EXPECT_EQ(values.back(), 4);
  });
}

TEST_F(Rdma, BetweenSharedBuffersNeitherCpuCopies) {
  for (const int size : {2, 3}) {
    ranks(size, [&](rw_comm* comm, int rank) {
      EXPECT_THAT(move_large(comm, rank, size, true), testing::Each(testing::Lt(kFewBytes)));
    });
  }
}

TEST_F(Rdma, OrdinaryMemoryIsCopiedOnceAtEachEndAndNeverRegistered) {
  ranks(2, [](rw_comm* comm, int rank) {
    const auto about = [](std::size_t bytes) { return AllOf(testing::Ge(bytes), testing::Lt(bytes + kFewBytes)); };
    EXPECT_THAT(move_large(comm, rank, 2, false),
                testing::ElementsAre(about(kLarge), about(2 * kLarge), about(kLarge)));
    for (const std::span<const std::byte> region : fake_verbs::state().regions) EXPECT_LT(region.size(), kLarge);
  });
}

TEST_F(Rdma, RanksMayMixSharedAndOrdinaryBuffers) {
  for (const int odd_one : {0, 1, 2}) {
    ranks(3, [&](rw_comm* comm, int rank) { move_large(comm, rank, 3, rank != odd_one); });
  }
}

TEST_F(Rdma, ASenderReturnsOnlyOnceTheNicHasReadItsBytes) {
  ranks(2, [&](rw_comm* comm, int rank) {
    std::byte* const buffer = allocate(comm, kLarge);
    if (rank == 1) {
      EXPECT_RW_OK(comm, rw_recv(comm, buffer, kLarge, RW_U8, 0, nullptr));
      EXPECT_EQ(first_difference(buffer, data_of(0)), -1);
      return;
    }
    std::ranges::copy(data_of(0), buffer);
    hold(buffer + (4 << 20), 1);  // the last chunk
    const std::jthread release([] { sleep_seconds(0.5), hold(nullptr, 0); });
    EXPECT_RW_OK(comm, rw_send(comm, buffer, kLarge, RW_U8, 1, nullptr));
    std::fill_n(buffer, kLarge, std::byte{0});
  });
}

TEST_F(Rdma, ACallThatOverwritesWhatIsBeingSentWaitsForTheNic) {
  ranks(3, [&](rw_comm* comm, int rank) {
    std::byte* const buffer = allocate(comm, kLarge);
    std::ranges::copy(data_of(rank), buffer);
    if (rank == 0) {
      hold(buffer, 1);
      rw_request* send = nullptr;
      EXPECT_RW_OK(comm, rw_isend(comm, buffer, kLarge, RW_U8, 1, &send));
      await_writes_in_flight();
      const std::jthread release([] { sleep_seconds(0.5), hold(nullptr, 0); });
      EXPECT_RW_OK(comm, rw_recv(comm, buffer, 1000, RW_U8, 2, nullptr));
      EXPECT_RW_OK(comm, rw_wait(comm, send));
    } else if (rank == 1) {
      EXPECT_RW_OK(comm, rw_recv(comm, buffer, kLarge, RW_U8, 0, nullptr));
      EXPECT_EQ(first_difference(buffer, data_of(0)), -1);
    } else {
      EXPECT_RW_OK(comm, rw_send(comm, buffer, 1000, RW_U8, 0, nullptr));
    }
  });
}

TEST_F(Rdma, SharedBuffersAreExchangedInPlace) {
  ranks(3, [&](rw_comm* comm, int rank) {
    std::byte* const buffer = allocate(comm, kLarge);
    std::ranges::copy(data_of(rank), buffer);
    if (rank == 0) hold(buffer, 1);
    const std::jthread release([] { sleep_seconds(0.3), hold(nullptr, 0); });
    EXPECT_RW_OK(comm,
                 rw_send_recv(comm, buffer, kLarge, (rank + 1) % 3, buffer, kLarge, (rank + 2) % 3, RW_U8, nullptr));
    EXPECT_EQ(first_difference(buffer, data_of((rank + 2) % 3)), -1);
  });
}

TEST_F(Rdma, NoWriteLandsAfterAFailedCallHasReturned) {
  options.timeout = 2;
  ranks(2, [&](rw_comm* comm, int rank) {
    std::byte* const buffer = allocate(comm, kLarge);
    if (rank == 0) std::ranges::copy(data_of(0), buffer);
    if (rank == 1) hold(buffer, kLarge);
    together->arrive_and_wait();
    EXPECT_EQ(rw_broadcast(comm, buffer, buffer, kLarge, RW_U8, 0, nullptr), RW_ERROR_LINK);
    together->arrive_and_wait();
    if (rank == 1) {
      hold(nullptr, 0);
      sleep_seconds(0.2);
      EXPECT_EQ(first_difference(buffer, Bytes(kLarge)), -1);
    }
    together->arrive_and_wait();
  });
}

TEST_F(Rdma, ASendOfAnotherLengthIsAMismatchAndWritesNothing) {
  for (const std::size_t expected : {std::size_t{64}, kLarge - 64}) {
    ranks(2, [&](rw_comm* comm, int rank) {
      std::byte* const buffer = allocate(comm, kLarge);
      if (rank == 0) std::ranges::copy(data_of(0), buffer);
      EXPECT_EQ(rank == 0 ? rw_send(comm, buffer, kLarge, RW_U8, 1, nullptr)
                          : rw_recv(comm, buffer, expected, RW_U8, 0, nullptr),
                RW_ERROR_MISMATCH);
      together->arrive_and_wait();
      if (rank == 1) {
        EXPECT_EQ(first_difference(buffer, Bytes(kLarge)), -1);
      }
    });
  }
}

TEST_F(Rdma, AnErrorGivesTheStatusBothGidsAndTheAdapter) {
  ranks(2, [&](rw_comm* comm, int) {
    together->arrive_and_wait();
    fake_verbs::with_state([](fake_verbs::State& state) { state.fault = IBV_WC_REM_ACCESS_ERR; });
    EXPECT_EQ(rw_barrier(comm, nullptr), RW_ERROR_LINK);
    EXPECT_THAT(rw_last_error(comm),
                AllOf(HasSubstr("has failed (completion status 10 (remote access error), vendor error 0x81"),
                      HasSubstr("adapter fake0 port 1, from GID fe80::1 to GID fe80::1")));
  });
}

TEST_F(Rdma, ALostLastPacketIsRepeatedThoughItsSenderHasLeftTheCall) {
  options.timeout = 10;
  ranks(2, [&](rw_comm* comm, int rank) {
    int value = rank == 0 ? 7 : 0;
    together->arrive_and_wait();
    if (rank == 0) fake_verbs::with_state([](fake_verbs::State& state) { state.loses_next_post = true; });
    EXPECT_RW_OK(comm, rw_broadcast(comm, &value, &value, 1, RW_I32, 0, nullptr));
    EXPECT_EQ(value, 7);
    together->arrive_and_wait();
  });
}

TEST_F(Rdma, ALinkThatIsMadeOnDemandPlacesToo) {
  constexpr int kFar = 37;
  ranks(plan::Plan::kMaxMeshRanks + 2, [](rw_comm* comm, int rank) {
    std::byte* const buffer = allocate(comm, kLarge);
    for (int turn = 0; turn < 2 && (rank == 0 || rank == kFar); ++turn) {
      if (rank == 0) std::ranges::copy(data_of(turn), buffer);
      copied_bytes = 0;
      EXPECT_RW_OK(comm, rank == 0 ? rw_send(comm, buffer, kLarge, RW_U8, kFar, nullptr)
                                   : rw_recv(comm, buffer, kLarge, RW_U8, 0, nullptr));
      EXPECT_TRUE(turn == 0 || copied_bytes < kFewBytes) << copied_bytes;
      EXPECT_EQ(first_difference(buffer, data_of(turn)), -1);
    }
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
  });
}

TEST_F(Rdma, InALargeJobAnAllGatherKeepsSeveralChunksOnEachLink) {
  constexpr int kRanks = plan::Plan::kMaxMeshRanks + 1;
  constexpr std::size_t kBlock = 512 * 1024;
  ranks(kRanks, [&](rw_comm* comm, int) {
    const Mapping memory = std::move(*Mapping::zeros(kRanks * kBlock));
    const Bytes own(kBlock);
    together->arrive_and_wait();
    fake_verbs::with_state([](fake_verbs::State& state) { state.is_paused = true; });
    rw_request* request = nullptr;
    EXPECT_RW_OK(comm, rw_iall_gather(comm, own.data(), memory.data(), kBlock, RW_U8, &request));
    together->arrive_and_wait();
    EXPECT_GE(fake_verbs::state().bytes_in_flight, kRanks * kBlock);
    together->arrive_and_wait();
    rw_comm_abort(comm, "enough");
    EXPECT_NE(rw_wait(comm, request), RW_OK);
  });
}

TEST(Arena, ItsPagesPreferTheNumaNodeOfItsRail) {
  const auto domains = std::make_shared<transport::verbs::Domains>();
  const auto arena = *transport::verbs::Arena::create(1 << 20);
  ASSERT_TRUE(arena->lock(*domains, *domains->open("fake0"), 0));
  int policy = MPOL_DEFAULT;
  std::uint64_t nodes = 0;
  if (::syscall(SYS_get_mempolicy, &policy, &nodes, 64, arena->bytes().data(), MPOL_F_ADDR) != 0)
    GTEST_SKIP() << "there is no NUMA policy here";
  EXPECT_EQ(policy, MPOL_PREFERRED);
  EXPECT_EQ(nodes, 1);
}

TEST_F(Rdma, SlotsAreProbedBeforeTheyCarryData) {
  fake_verbs::with_state([](fake_verbs::State& state) { state.spoils_plain_writes = true; });
  options.timeout = 3;
  try_ranks(2, [](rw_comm* comm, int) {
    EXPECT_EQ(comm, nullptr);
    EXPECT_THAT(rw_last_error(nullptr), HasSubstr("the probe of the slots arrived with wrong bytes"));
  });
}

TEST_F(Rdma, QueuePairsFollowTheFabric) {
  ::setenv("NCCL_IB_TC", "0x68", 1);
  ::setenv("NCCL_IB_SL", "3", 1);
  ::setenv("NCCL_IB_PKEY", "2", 1);
  fake_verbs::with_state([](fake_verbs::State& state) { state.requires_route_header = true; });
  ranks(2, [](rw_comm* comm, int) { EXPECT_RW_OK(comm, rw_barrier(comm, nullptr)); });
  const std::vector<ibv_qp_attr> connections = fake_verbs::state().connections;
  ASSERT_EQ(connections.size(), 2);
  for (const ibv_qp_attr& pair : connections) {
    EXPECT_EQ(pair.ah_attr.grh.traffic_class, 104);
    EXPECT_EQ(pair.ah_attr.sl, 3);
    EXPECT_EQ(pair.pkey_index, 2);
    const double retry_seconds = (pair.retry_cnt + 1) * 4.096e-6 * std::exp2(pair.timeout);
    EXPECT_THAT(retry_seconds, AllOf(testing::Ge(options.timeout), testing::Lt(2 * options.timeout)));
  }
}

TEST_F(Rdma, AFabricSettingThatCannotBeUsedIsNamed) {
  for (const auto& [value, message] : {std::pair("9", "with NCCL_IB_PKEY=9"), {"blue", "NCCL_IB_PKEY is 'blue'"}}) {
    ::setenv("NCCL_IB_PKEY", value, 1);
    try_ranks(2, [message = message](rw_comm* comm, int) {
      EXPECT_EQ(comm, nullptr);
      EXPECT_THAT(rw_last_error(nullptr), HasSubstr(message));
    });
  }
}

TEST_F(Rdma, WhereSlotsCannotBeLockedTheStreamServesAndThatIsSaid) {
  ranks(2,
        [](rw_comm* comm, int rank) { EXPECT_THAT(rw_comm_transport_reason(comm, 1 - rank), Not(HasSubstr("lock"))); });
  // The rings of both ranks fit, and in the second case the slots of one.
  for (const std::size_t limit : {2 << 20, 7 << 20}) {
    fake_verbs::with_state([&](fake_verbs::State& state) { state.memlock_bytes = limit; });
    ranks(2, [](rw_comm* comm, int rank) {
      EXPECT_THAT(rw_comm_transport_reason(comm, 1 - rank), HasSubstr("could lock no more memory"));
      move_large(comm, rank, 2, true);
    });
  }
}

TEST_F(Rdma, UnderAMemlockLimitOf8MiBTheStreamServesAndThatIsSaid) {
  rlimit before{};
  ::getrlimit(RLIMIT_MEMLOCK, &before);
  const rlimit limit{8 << 20, before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
  fake_verbs::with_state([&](fake_verbs::State& state) { state.memlock_bytes = limit.rlim_cur; });
  // Capabilities belong to a thread, and pass to those that it starts.
  std::thread([&] {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
    ranks(3, [](rw_comm* comm, int rank) {
      EXPECT_THAT(rw_comm_transport_reason(comm, (rank + 1) % 3), HasSubstr("is only 8192 KiB"));
      move_large(comm, rank, 3, true);
    });
  }).join();
  ::setrlimit(RLIMIT_MEMLOCK, &before);
}

TEST_F(Rdma, NothingStaysLockedAfterACommunicator) {
  const std::size_t before = fake_verbs::state().locked_bytes;
  ranks(2, [](rw_comm* comm, int) {
    std::byte* const buffer = allocate(comm, kLarge);
    EXPECT_RW_OK(comm, rw_broadcast(comm, buffer, buffer, kLarge, RW_U8, 0, nullptr));
  });
  EXPECT_EQ(fake_verbs::state().locked_bytes, before);
}

TEST_F(Rdma, TheScanKeepsMegabytesInFlightAndCopiesNone) {
  ranks(2, [](rw_comm* comm, int rank) {
    comm::Communicator& communicator = *comm->communicator;
    copied_bytes = 0;
    const auto outcome = communicator.time_rail({1, communicator.plan().route(0, 1).paths[0][0]});
    ASSERT_EQ(outcome.status().message(), "");
    EXPECT_EQ(outcome->fault, "");
    EXPECT_EQ(outcome->wrong, 0);
    EXPECT_EQ(outcome->bytes > 0, rank == 1);
    EXPECT_LT(copied_bytes, 400'000);  // the tape, as it is made
  });
  EXPECT_GT(fake_verbs::state().max_bytes_in_flight, 2 << 20);
}

TEST_F(Rdma, TheScanGivesTheStatusOfAWriteThatFailed) {
  ranks(2, [](rw_comm* comm, int rank) {
    fake_verbs::with_state([](fake_verbs::State& state) {
      state.fault = IBV_WC_REM_ACCESS_ERR;
      state.fault_from_bytes = 32 << 10;
    });
    comm::Communicator& communicator = *comm->communicator;
    const auto outcome = communicator.time_rail({1, communicator.plan().route(0, 1).paths[0][0]});
    if (rank == 0) {
      EXPECT_THAT(outcome->fault, HasSubstr("remote access error"));
    }
  });
}

TEST_F(Rdma, TheScanFindsWrongBytes) {
  std::atomic<bool> is_over = false;
  const std::jthread spoiler([&] {
    // It changes the sender's tape, which is the only region of its length.
    for (; !is_over; sleep_seconds(0.001)) {
      fake_verbs::with_state([](fake_verbs::State& state) {
        for (const std::span<const std::byte> region : state.regions) {
          if (region.size() / 1024 != 512) continue;
          for (std::size_t at = 0; at < region.size(); at += 4096) const_cast<std::byte&>(region[at]) = {};
        }
      });
    }
  });
  ranks(2, [](rw_comm* comm, int rank) {
    comm::Communicator& communicator = *comm->communicator;
    EXPECT_EQ(communicator.time_rail({1, communicator.plan().route(0, 1).paths[0][0]})->wrong > 0, rank == 1);
  });
  is_over = true;
}

}  // namespace
}  // namespace rw::test
