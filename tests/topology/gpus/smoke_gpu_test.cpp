// Screening on the fake NVML and the fake CUDA driver. The children inherit the machine that a test describes.
#include <gmock/gmock.h>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "fakes/nvml/fake_nvml.hpp"
#include "rankwire/smoke/screen.hpp"
#include "support/sanitizers.hpp"

namespace rw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct SmokeOnGpus : testing::Test {
  SmokeOnGpus() {
    ::unsetenv("CUDA_VISIBLE_DEVICES");
    fake_cuda::machine() = {};
    fake_cuda::machine().gpus = nvml.gpus = 2;
    nvml.uuid = fake_cuda::uuid_of;
    config.skip_kernel_log = true;
    config.min_shm_gib = 0;
    config.gemm_order = 64;
    if (test::kHasThreadSanitizer) config.gpu_step_seconds = 120;  // it slows the fake GPUs
  }

  std::vector<std::string> reasons() {
    fake_nvml::install(nvml);
    result = tool::smoke::screen_node("a", config, [] {});
    return result.fail_reasons();
  }

  fake_nvml::Host nvml;
  tool::smoke::SmokeConfig config;
  tool::smoke::NodeResult result;
};

TEST_F(SmokeOnGpus, HealthyOnesPassBothTiers) {
  config.measure = true;
  config.all_reduce_mb = 1;
  ASSERT_THAT(reasons(), IsEmpty());
  ASSERT_EQ(result.gpus.size(), 2);
  EXPECT_EQ(result.gpus[1].status, "PASS");
  EXPECT_TRUE(result.gpus[1].was_loaded);
  EXPECT_EQ(result.gpus[1].health.uncorrected_errors, 0);
  EXPECT_EQ(result.gpus[1].health.used_bytes, 0) << "the driver's reserve is not in use";
  EXPECT_GT(result.gpus[1].gemm_tflops, 0);
  ASSERT_TRUE(result.all_reduce);
  EXPECT_EQ(result.all_reduce->library, "nccl");
  EXPECT_GT(result.all_reduce->gbs, 0);
}

TEST_F(SmokeOnGpus, OneThatHangsTimesOutAndOneThatCudaLacksFails) {
  fake_cuda::machine().gpus = 1;
  fake_cuda::machine().never_answer = {0};
  config.gpu_step_seconds = 0.5;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("no answer within 2 s, while starting the GPU")));
  EXPECT_EQ(result.gpus.at(0).status, "TIMEOUT");
  EXPECT_EQ(result.gpus.at(1).status, "FAIL");
}

TEST_F(SmokeOnGpus, AWrongProductFails) {
  fake_cuda::machine().gpus = nvml.gpus = 1;
  config.measure = true;
  ::setenv("FAKE_CUBLAS_DROPS_TERMS", "1", 1);
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("came out wrong (broken-gpu)")));
  ::unsetenv("FAKE_CUBLAS_DROPS_TERMS");
}

TEST_F(SmokeOnGpus, NamesEachFaultThatNvmlKnows) {
  config.skip_gpu_tests = true;
  nvml.sick = {1};
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("GPU 1 (000f:1b:00.0) has had 3 uncorrectable errors"),
                                     HasSubstr("has failed to retire faulty memory"), HasSubstr("is slowed by heat ("),
                                     HasSubstr("already has 8 GiB in use")));
  EXPECT_EQ(result.gpus.at(1).health.processes->at(0).bytes, std::uint64_t{8} << 30);
}

TEST_F(SmokeOnGpus, ADriverThatHangsFailsTheNode) {
  nvml.init_never_returns = true;
  config.driver_seconds = 0.1;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("NVML gave no answer within 0.1 s")));
}

}  // namespace
}  // namespace rw
