// What our kernels take, and what they leave to NCCL.
#include "comm/device/fixture.hpp"

namespace rw::test {
namespace {

/// What `call` adds to this process's kernel launches, and to its groups in NCCL.
std::pair<int, int> launches_and_groups(const Workbench& bench, const std::function<rw_status()>& call) {
  fake_cuda::clear_counts();
  const int groups = fake_nccl::groups();
  EXPECT_RW_OK(bench.comm(), call());
  EXPECT_FINE(bench.finish());
  EXPECT_EQ(fake_cuda::counts().copies + fake_cuda::counts().host_functions, 0);
  return {fake_cuda::counts().launches, fake_nccl::groups() - groups};
}

constexpr std::pair kOurs{1, 0};
constexpr std::pair kPassedOn{0, 1};

TEST(DeviceBackends, BehindAnNvswitchPassOnAllThatChangesNoBitsAndLaunchNothingForIt) {
  run_on_gpus({2, {}, "nvswitch"}, [](Workbench& bench) {
    rw_comm* const comm = bench.comm();
    std::byte* const in = bench.memory();
    std::byte* const out = in + 1024;
    void* const stream = bench.stream();
    const std::size_t counts[] = {3, 3};
    const int peer = 1 - bench.rank();
    const std::function<rw_status()> calls[] = {
        [&] { return rw_all_reduce(comm, in, out, 8, RW_I32, RW_SUM, stream); },
        [&] { return rw_all_gather(comm, in, out, 8, RW_F32, stream); },
        [&] { return rw_all_gather_v(comm, in, out, counts, nullptr, RW_F32, stream); },
        [&] { return rw_broadcast(comm, in, out, 8, RW_F32, 1, stream); },
        [&] { return rw_gather(comm, in, out, 8, RW_F32, 1, stream); },
        [&] { return rw_scatter(comm, in, out, 8, RW_F32, 1, stream); },
        [&] { return rw_all_to_all(comm, in, out, 8, RW_F32, stream); },
        [&] { return rw_all_to_all_v(comm, in, counts, nullptr, out, counts, nullptr, RW_F32, stream); },
        [&] { return rw_send_recv(comm, in, 8, peer, out, 8, peer, RW_F32, stream); }};
    for (const auto& call : calls) EXPECT_EQ(launches_and_groups(bench, call), kPassedOn) << &call - calls;
    EXPECT_EQ(launches_and_groups(bench, [&] { return sum(bench, kLargeCount); }), kOurs);
    EXPECT_EQ(fake_nccl::group_threads(), 0);
  });
}

TEST(DeviceBackends, GiveNcclTheSumsAboveTheLimitOnlyUnderFastest) {
  for (const std::string reduction : {"exact", "fastest"}) {
    run_on_gpus({2, {{"RANKWIRE_REDUCTION", reduction}}, "dgx1"}, [&](Workbench& bench) {
      constexpr std::size_t kLimit = (256 << 10) / sizeof(float);
      EXPECT_EQ(launches_and_groups(bench, [&] { return sum(bench, kLimit); }), kOurs);
      EXPECT_EQ(launches_and_groups(bench, [&] { return sum(bench, kLimit + 1); }),
                reduction == "exact" ? kOurs : kPassedOn);
      EXPECT_FINE(compare_sums(bench, kLimit + 1));  // Two operands have one sum, in any order.
    });
  }
}

TEST(DeviceBackends, LeaveIndependentSendsToNcclOnlyWhereAskedAndMuchSlower) {
  for (const auto& [machine, wish, is_ours] :
       {std::tuple{"nvswitch", 1, true}, {"nvswitch", RW_UNLESS_SLOW, false}, {"pcie", RW_UNLESS_SLOW, true}}) {
    GpuJob job{2, {}, machine};
    job.options.independent_sends = wish;
    run_on_gpus(job, [is_ours = is_ours](Workbench& bench) {
      const int peer = 1 - bench.rank();
      const auto swap = [&] {
        return rw_send_recv(bench.comm(), bench.memory(), 8, peer, bench.memory() + 8, 8, peer, RW_U8, bench.stream());
      };
      EXPECT_EQ(rw_comm_has_independent_sends(bench.comm()) != 0, is_ours);
      EXPECT_EQ(launches_and_groups(bench, swap), is_ours ? kOurs : kPassedOn);
    });
  }
}

TEST(DeviceBackends, SendsThatAreLeftToNcclStillDoNotWaitForCollectives) {
  GpuJob job{2, {{"RANKWIRE_TIMEOUT", "10"}}, "nvswitch"};
  job.options.independent_sends = RW_UNLESS_SLOW;
  run_on_gpus(job, [](Workbench& bench) {
    Application side(bench.rank());
    std::byte* const byte = side.upload({std::byte(bench.rank())});
    if (bench.rank() == 0) rw_recv(bench.comm(), byte, 1, RW_U8, 1, side.stream());
    EXPECT_FINE(try_every_collective(bench, 100));
    if (bench.rank() == 1) rw_send(bench.comm(), byte, 1, RW_U8, 0, side.stream());
    EXPECT_EQ(side.read(byte, 1), Bytes{std::byte{1}});
  });
}

TEST(DeviceBackends, ADriverThatCannotLoadOurKernelsStillGetsNcclAndTheHostsBits) {
  const auto age = [](int rank) { fake_cuda::machine().driver_version = rank == 1 ? 12080 : CUDA_VERSION; };
  run_on_gpus({3, {{"RANKWIRE_FALLBACK", "error"}}, "nvswitch", age}, [](Workbench& bench) {
    expect_transport(bench, "nccl");
    EXPECT_THAT(rw_comm_device_reason(bench.comm()), HasSubstr("not our kernels, because on rank 1"));
    EXPECT_FINE(try_every_collective(bench, 1001));
    EXPECT_FINE(try_sends(bench, 1001));
    EXPECT_FINE(try_graph(bench, 1001));
    EXPECT_EQ(fake_nccl::reductions(), 0);
    const float factor = 2;
    rw_comm_set_factor(bench.comm(), &factor, RW_F32, RW_READ_NOW);
    EXPECT_EQ(rw_all_reduce(bench.comm(), bench.memory(), bench.memory(), 1, RW_F32, RW_PREMUL_SUM, bench.stream()),
              RW_ERROR_INVALID_ARGUMENT);
  });
}

// The probe has not connected the algorithm of a reduce-scatter.
TEST(DeviceBackends, ReleaseACallerThatWaitsInNcclToConnectAndNameTheRankThatNeverCame) {
  for (const char* blocking : {"1", "0"}) {
    run_on_gpus({3, {{"RANKWIRE_TIMEOUT", "2"}, {"NCCL_COMM_BLOCKING", blocking}}, "nvswitch"}, [](Workbench& bench) {
      if (bench.rank() == 1) {
        for (int tries = 0; tries < 30 && await_failure(bench.comm()) == RW_OK;) ++tries;
        return;
      }
      EXPECT_EQ(rw_reduce_scatter(bench.comm(), bench.memory(), bench.memory() + 64, 1, RW_I32, RW_SUM, bench.stream()),
                RW_ERROR_TIMEOUT);
      EXPECT_THAT(culprits(bench.comm()), ElementsAre(1)) << rw_last_error(bench.comm());
    });
  }
}

// A receive on the legacy stream holds up every blocking stream, so the library must have none.
TEST(DeviceBackends, RunBesideWorkThatWaitsOnTheLegacyStream) {
  run_on_gpus(with_independent_sends({2, {{"RANKWIRE_TIMEOUT", "10"}}}), [&](Workbench& bench) {
    if (bench.rank() == 0) rw_recv(bench.comm(), bench.memory() + 4096, 1, RW_U8, 1, RW_STREAM_DEFAULT);
    void* buffer = nullptr;
    EXPECT_RW_OK(bench.comm(), rw_alloc_device(bench.comm(), 8, &buffer));
    EXPECT_FINE(compare_sums(bench, 100));
    if (bench.rank() == 1) rw_send(bench.comm(), bench.memory() + 4096, 1, RW_U8, 0, RW_STREAM_DEFAULT);
    EXPECT_FINE(bench.device().wait(CU_STREAM_LEGACY, Deadline::after(std::chrono::seconds(30))));
  });
}

}  // namespace
}  // namespace rw::test
