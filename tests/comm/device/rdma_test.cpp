// Fake GPUs on the hostile NIC. The ranks are threads, since its queue pairs are all in one process.
#include <barrier>
#include <thread>

#include "fakes/nvidia/application.hpp"
#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "fakes/verbs/fake_verbs.hpp"
#include "hardware/workbench.hpp"
#include "support/ranks.hpp"
#include "util/random.hpp"

namespace {
std::atomic<std::size_t> longest_copy = 0;
}  // namespace

// The linker sends the library's copies here. Those of the fakes do not come.
// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" void* __real_memmove(void* to, const void* from, std::size_t bytes);
extern "C" void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
  if (bytes > longest_copy) longest_copy = bytes;
  return __real_memmove(to, from, bytes);
}
extern "C" void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) {
  return __wrap_memmove(to, from, bytes);
}
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

/// In a ring of three, each has a cable to both others.
constexpr int kRanks = 3;

void on_sparks(bool reorders_writes, const std::function<void(gpu::Workbench&)>& body) {
  fake_cuda::machine().gpus = kRanks;
  fake_cuda::machine().multiprocessors = 48;
  fake_verbs::with_state([&](fake_verbs::State& state) { state.reorders_writes = reorders_writes; });
  const std::string job_id = random_name();
  std::array<std::jthread, kRanks> threads;
  for (int rank = 0; rank < kRanks; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      const std::string device = fmt::format("cuda:{}", rank);
      rw_options options = RW_OPTIONS_INIT;
      options.rank = rank;
      options.size = kRanks;
      options.job_id = job_id.c_str();
      options.transport = "verbs";
      options.device = device.c_str();
      options.timeout = 30;
      rw_comm* comm = nullptr;
      ASSERT_RW_OK(nullptr, rw_comm_create(&options, &comm));
      const Comm owner(comm, rw_comm_destroy);
      const Application application(rank);
      gpu::Workbench bench =
          must(gpu::Workbench::create(comm, application.device(), gpu::workbench_bytes(40'001, kRanks)));
      body(bench);
      EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
    });
  }
}

TEST(DeviceRdma, GivesTheHostsBitsThoughWritesLandInAnyOrder) {
  on_sparks(true, [](gpu::Workbench& bench) {
    EXPECT_EQ(try_every_collective(bench, 40'001).message(), "");
    EXPECT_EQ(try_sends(bench, 40'001).message(), "");
    EXPECT_EQ(try_graph(bench, 301).message(), "");
  });
  EXPECT_EQ(fake_verbs::state().misuses, 0);
}

// The yardstick is TensorFold's path for DGX Sparks, which gathers and then adds. For each rank it takes one kernel,
// one staging of the bytes, one doorbell, and for each peer one post of two writes. No CPU copies, and nothing is
// acknowledged.
TEST(DeviceRdma, AnAllReduceOf8KibOnARingOfThreeTakesNoMoreStepsThanTensorFolds) {
  constexpr std::size_t kBytes = 8192;
  constexpr int kCalls = 10;
  constexpr int kRankCalls = kCalls * kRanks;
  std::barrier together(kRanks);
  fake_verbs::State before;
  on_sparks(false, [&](gpu::Workbench& bench) {
    const auto on_one_rank = [&](const auto& work) {
      together.arrive_and_wait();
      if (bench.rank() == 0) work();
      together.arrive_and_wait();
    };
    on_one_rank([&] {
      fake_cuda::clear_counts();
      before = fake_verbs::state();
      longest_copy = 0;
    });
    for (int call = 0; call < kCalls; ++call)
      rw_all_reduce(bench.comm(), bench.memory(), bench.memory(), kBytes / 2, RW_BF16, RW_SUM, bench.stream());
    EXPECT_EQ(bench.finish().message(), "");
    on_one_rank([&] {
      EXPECT_LT(longest_copy, kBytes / 8);
      const fake_cuda::Counts& counts = fake_cuda::counts();
      EXPECT_EQ(counts.launches, kRankCalls);
      EXPECT_EQ(counts.bytes_to_host, kRankCalls * kBytes);
      EXPECT_EQ(counts.fences, kRankCalls);
      EXPECT_EQ(counts.copies + counts.host_functions, 0);
      EXPECT_EQ(fake_verbs::state().posts - before.posts, kRankCalls * (kRanks - 1));
      EXPECT_EQ(fake_verbs::state().writes - before.writes, kRankCalls * (kRanks - 1) * 2);
    });
  });
}

}  // namespace
}  // namespace rw::test
