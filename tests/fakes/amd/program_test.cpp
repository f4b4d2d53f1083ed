// The programs on fake AMD GPUs.
#include <cmath>

#include "cli/program.hpp"
#include "rankwire/devices/pattern.hpp"
#include "reduce/arithmetic.hpp"

namespace rw {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr const char* kBench = "rankwire bench -b 1K -e 1K -n 2 -w 1";
constexpr const char* kGemm = "rankwire preflight --quick --tests gemm --disable-pdf";

struct AmdProgram : ProgramTest {
  AmdProgram() {
    for (const std::string name : {"libamdhip64.so.7", "librocblas.so.5", "librccl.so.1"}) {
      directory.link("/rocm/lib/" + name, FAKE_ROCM);
    }
  }

  /// Real NVIDIA GPUs are hidden, since they would be preferred.
  int on_gpus(int gpus, const std::string& command, int ranks = 0, const std::string& settings = "") {
    return shell(
        fmt::format("CUDA_VISIBLE_DEVICES= LD_LIBRARY_PATH=$PWD/rocm/lib FAKE_ROCM_GPUS={} {} {} --ranks-per-node {}",
                    gpus, settings, command, ranks > 0 ? ranks : gpus));
  }

  int with_fault(const std::string& fault, const std::string& command, int timeout = 60) {
    return on_gpus(2, command, 2, fmt::format("FAKE_ROCM_FAULT={} RANKWIRE_TIMEOUT={}", fault, timeout));
  }
};

TEST_F(AmdProgram, BenchChecksEveryCollectiveThroughRccl) {
  for (const std::string collective : {"all-reduce", "reduce", "broadcast", "all-gather", "reduce-scatter",
                                       "all-to-all", "gather", "scatter", "send-recv"}) {
    ASSERT_EQ(on_gpus(3, "rankwire bench " + collective + " -b 8 -e 128K -f 128 -n 2 -w 1 -r 1"), 0) << output;
    EXPECT_THAT(output, HasSubstr("device  2 Fake Instinct"));
    EXPECT_THAT(output, HasSubstr("Transport rccl for 3 pairs: RCCL 2.22.3"));
    EXPECT_THAT(output, HasSubstr("Out of bounds values : 0 OK"));
  }
}

TEST_F(AmdProgram, EveryTypeAndOperationIsCheckedButTheAverage) {
  ASSERT_EQ(on_gpus(3, kBench + std::string(" -d all -o all")), 0) << output;
  EXPECT_THAT(output, ContainsRegex("bfloat16 +min"));
  EXPECT_THAT(output, testing::Not(HasSubstr(" avg ")));
  EXPECT_EQ(on_gpus(2, kBench + std::string(" -o avg")), 2);
  EXPECT_THAT(output, HasSubstr("averages cannot be checked"));
}

TEST_F(AmdProgram, PreflightMakesACommunicatorForEachGroupAndEndsIt) {
  ASSERT_EQ(on_gpus(4,
                    "rankwire preflight --quick --tests intra-allreduce --comm-sizes-mb 1 --intra-group-sizes 2,4 "
                    "--comm-cleanup-delay-sec 0 --disable-pdf"),
            0)
      << output;
  EXPECT_THAT(output, HasSubstr("the tests run on device memory: RCCL 2.22.3"));
  shell("sort rccl.log | uniq -c");
  EXPECT_THAT(output, ContainsRegex("^ +8 joined\n +8 left\n$"));
}

TEST_F(AmdProgram, ALoneSendNeedsOnlyItsTwoEnds) {
  ASSERT_EQ(
      shell("CUDA_VISIBLE_DEVICES= LD_LIBRARY_PATH=$PWD/rocm/lib FAKE_ROCM_GPUS=3 rankwire run -n 3 -- '" ONE_WAY_SEND
            "'"),
      0)
      << output;
  EXPECT_THAT(output, HasSubstr("rank 1 holds '-----------'"));
  EXPECT_THAT(output, HasSubstr("rank 2 holds 'from rank 0'; communicator: false, then true"));
}

TEST(AnyOrder, NoPartialSumOf4096RanksRoundsInBf16) {
  std::vector<float> bound(tool::devices::Pattern::kPeriod);
  std::vector<reduce::Bf16> own(tool::devices::Pattern::kPeriod);
  for (int rank = 0; rank < 4096; ++rank) {
    tool::devices::Pattern::of_rank({RW_BF16, RW_SUM, 1, true}, rank)
        .fill(reinterpret_cast<std::byte*>(own.data()), own.size());
    ASSERT_TRUE(std::ranges::any_of(own, [](reduce::Bf16 value) { return reduce::to_float(value) != 0; })) << rank;
    for (std::size_t i = 0; i < own.size(); ++i) bound[i] += std::abs(reduce::to_float(own[i]));
  }
  EXPECT_LE(std::ranges::max(bound), 256);
}

TEST_F(AmdProgram, RanksThatCannotUseRcclAreStaged) {
  ASSERT_EQ(on_gpus(1, "rankwire bench all-to-all -b 40M -e 40M -n 1 -w 0", 2), 0) << output;
  EXPECT_THAT(output, HasSubstr("not RCCL, because rank 0 and rank 1 share a GPU"));
  EXPECT_THAT(output, HasSubstr("Out of bounds values : 0 OK"));

  std::filesystem::remove(directory.path() + "/rocm/lib/librccl.so.1");
  directory.write("/rocm/lib/librccl.so.1", "not a library");
  ASSERT_EQ(on_gpus(2, kBench, 2, "ROCM_PATH=$PWD/rocm"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("not RCCL, because rank 0 cannot load it: .*librccl.so.1"));
}

TEST_F(AmdProgram, RocmPathIsSearchedAndNoGpuMeansHostMemory) {
  ASSERT_EQ(on_gpus(2, kBench, 2, "LD_LIBRARY_PATH= ROCM_PATH=$PWD/rocm"), 0) << output;
  EXPECT_THAT(output, HasSubstr("Transport rccl"));
  ASSERT_EQ(on_gpus(0, kBench, 2), 0) << output;
  EXPECT_THAT(output, HasSubstr("host memory"));
  EXPECT_EQ(on_gpus(2, kBench + std::string(" --backend nccl")), 2);
  EXPECT_THAT(output, HasSubstr("Leave that out to use the AMD GPUs"));
}

TEST_F(AmdProgram, PreflightTimesRocblasAndCopies) {
  ASSERT_EQ(on_gpus(1, kGemm), 0) << output;
  shell("cat output/preflight/*_perf.md");
  EXPECT_THAT(output, HasSubstr("bf16 through rocBLAS"));
  EXPECT_THAT(output, HasSubstr("copy from pinned host memory"));
}

TEST_F(AmdProgram, WrongDataFails) {
  EXPECT_EQ(with_fault("rccl-flips-a-bit", kBench), 1);
  EXPECT_THAT(output, ContainsRegex("Out of bounds values : [1-9]"));
  EXPECT_EQ(with_fault("gemm-drops-terms", kGemm), 1);
  EXPECT_THAT(output, HasSubstr("WRONG"));
  EXPECT_EQ(with_fault("short-copy", kGemm), 1);
  EXPECT_THAT(output, HasSubstr("copied to GPU 1 and back came back changed"));
}

TEST_F(AmdProgram, AFailureInRcclOrADeathIsReportedAtOnce) {
  EXPECT_EQ(with_fault("rccl-fails", kBench, 1000), 1);
  EXPECT_THAT(output, HasSubstr("RCCL's transfer failed: remote error"));
  EXPECT_NE(with_fault("rank-dies", kBench, 1000), 0);
  EXPECT_THAT(output, ContainsRegex("ERROR: [^\n]*rank 1"));
}

TEST_F(AmdProgram, AStuckKernelMeetsADeadline) {
  EXPECT_EQ(with_fault("rccl-loses-messages", kBench, 2), 1);
  EXPECT_THAT(output, ContainsRegex("RCCL is stuck, though every rank is alive: GPU . did not finish its work in 2 s"));
}

TEST_F(AmdProgram, AFrozenRankIsNamed) {
  EXPECT_NE(with_fault("rank-stops", kBench, 2), 0);
  EXPECT_THAT(output, ContainsRegex("ERROR: [^\n]*rank 1"));
}

TEST_F(AmdProgram, ACallThatNeverReturnsMeetsADeadline) {
  EXPECT_EQ(with_fault("driver-hangs", kBench, 2), 1);
  EXPECT_THAT(output, HasSubstr("rank 1"));
  for (const char* fault : {"rccl-never-joins", "rccl-never-connects"}) {
    EXPECT_EQ(with_fault(fault, kBench, 2), 1) << fault;
    // Only a rank that has come back from the call can show that it is alive.
    EXPECT_THAT(output, ContainsRegex("every rank is alive: .*did not (answer|finish its work) in 2 s")) << fault;
  }
}

}  // namespace
}  // namespace rw
