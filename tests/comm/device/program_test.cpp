// The programs on fake GPUs.
#include "cli/program.hpp"

namespace rw {
namespace {

using testing::HasSubstr;

struct DeviceProgram : ProgramTest {
  int on_gpus(int gpus, const std::string& command) {
    return shell("LD_LIBRARY_PATH='" FAKES "' FAKE_CUDA_GPUS=" + std::to_string(gpus) + " " + command);
  }
};

TEST_F(DeviceProgram, BenchUsesTheGpusWhenThereAreSome) {
  for (const std::string collective : {"all-reduce", "reduce-scatter", "send-recv"}) {
    ASSERT_EQ(on_gpus(2, "rankwire bench " + collective + " -b 8 -e 128K -f 128 -n 2 -w 1"), 0) << output;
    EXPECT_THAT(output, HasSubstr("device  1 Fake GPU"));
    EXPECT_THAT(output, HasSubstr("Transport peer for 1 pair: our kernels"));
    EXPECT_THAT(output, HasSubstr("Out of bounds values : 0 OK"));
  }
  for (const char* command :
       {"RANKWIRE_DEVICE=cpu rankwire bench -e 8", "RANKWIRE_DEVICE=cuda rankwire bench -e 8 --device cpu"}) {
    ASSERT_EQ(on_gpus(2, command), 0) << output;
    EXPECT_THAT(output, HasSubstr("host memory"));
  }
}

TEST_F(DeviceProgram, AskingForCudaWithNoGpuExitsTwoAndSaysWhy) {
  for (const std::string command : {"bench -e 8", "preflight --quick"}) {
    const std::string line = "rankwire " + command;
    for (const std::string& asking :
         {"RANKWIRE_DEVICE=cuda " + line, line + " --device cuda", line + " --backend nccl"}) {
      EXPECT_EQ(on_gpus(0, asking), 2);
      EXPECT_THAT(output, HasSubstr("no usable GPU: cuInit failed: CUDA_ERROR_NO_DEVICE"));
    }
    EXPECT_EQ(on_gpus(2, line + " --device cpu --backend both"), 2);
    EXPECT_THAT(output, HasSubstr("--backend asks for NCCL, but the device is cpu"));
  }
}

TEST_F(DeviceProgram, PreflightTimesOurPathBesideNcclAndReportsAFailedPair) {
  const std::string preflight = "rankwire preflight --quick --tests intra-allreduce --comm-sizes-mb 1";
  ASSERT_EQ(on_gpus(2, preflight), 0) << output;
  EXPECT_THAT(output, HasSubstr("the tests run on device memory: our kernels"));
  EXPECT_THAT(output, HasSubstr("through NCCL"));

  EXPECT_EQ(on_gpus(2, "FAKE_CUDA_LOSES_COPIES=1-0 " + preflight), 1);
  EXPECT_THAT(output, HasSubstr("peer access from rank 1"));
}

TEST_F(DeviceProgram, TheBackendChoosesWhichPathsAreTimed) {
  const auto expect_paths = [&](const std::string& command, const char* ours, const char* theirs) {
    for (const std::string_view backend : {"rankwire", "nccl", "both"}) {
      ASSERT_EQ(on_gpus(2, fmt::format("rankwire {} --backend {}", command, backend)), 0) << output;
      EXPECT_EQ(testing::Value(output, testing::ContainsRegex(ours)), backend != "nccl") << output;
      EXPECT_EQ(testing::Value(output, testing::ContainsRegex(theirs)), backend != "rankwire") << output;
    }
  };
  expect_paths("bench -e 1K -n 2 -w 1", "Transport peer", "Transport nccl");
  expect_paths("preflight --quick --tests intra-allreduce --comm-sizes-mb 1", "B/s\n", "through NCCL");
}

TEST_F(DeviceProgram, PreflightChecksTheProductOfCublas) {
  const std::string preflight = "rankwire preflight --quick --tests gemm --ranks-per-node 1";
  ASSERT_EQ(on_gpus(1, preflight + " && cat $(find . -name '*.md')"), 0) << output;
  EXPECT_THAT(output, HasSubstr("bf16 through cuBLAS"));
  EXPECT_THAT(output, HasSubstr("copy from pinned host memory"));
  EXPECT_EQ(on_gpus(1, "FAKE_CUBLAS_DROPS_TERMS=1 " + preflight), 1);
  EXPECT_THAT(output, HasSubstr("WRONG"));
}

}  // namespace
}  // namespace rw
