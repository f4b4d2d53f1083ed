// Screening on the fake NVML and the fake CUDA driver. The children inherit the machine that a test describes.
#include <gmock/gmock.h>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "fakes/nvml/fake_nvml.hpp"
#include "rankwire/smoke/node_verdict.hpp"
#include "rankwire/smoke/screen.hpp"
#include "support/made_up_node.hpp"
#include "support/sanitizers.hpp"
#include "topology/host_machine.hpp"
#include "vendor/nvml_abi.hpp"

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

TEST_F(SmokeOnGpus, AnOldDriverRunsWhatItCanAndTheRestIsNotTested) {
  fake_cuda::machine().driver_version = CUDA_VERSION - 1000;
  config.measure = true;
  config.all_reduce_mb = 1;
  ASSERT_THAT(reasons(), IsEmpty());
  EXPECT_GT(result.gpus.at(0).copy_gbs, 0);
  ASSERT_TRUE(result.all_reduce);
  EXPECT_EQ(result.all_reduce->status, "PASS") << "it gets NCCL";

  ::setenv("FAKE_NCCL_IS_BROKEN", "1", 1);
  config.strict = true;
  EXPECT_THAT(reasons(), testing::Contains(HasSubstr("(not-probed)")));
  ::unsetenv("FAKE_NCCL_IS_BROKEN");
  EXPECT_EQ(result.all_reduce->status, "SKIP");
  EXPECT_THAT(result.all_reduce->error, HasSubstr("the driver is for CUDA"));
}

TEST_F(SmokeOnGpus, PageCacheInACoherentGpuIsNoJob) {
  config.skip_gpu_tests = true;
  nvml.cached_bytes = 40ULL << 30;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("(gpu-busy)")));
  nvml.name = [](unsigned) { return "NVIDIA GH200 480GB"; };
  EXPECT_THAT(reasons(), IsEmpty());
  EXPECT_EQ(result.gpus.at(0).health.temperature_c, 35) << "by an old driver's question";
  nvml.sick = {1};
  EXPECT_THAT(reasons(), testing::Contains(HasSubstr("already has 8 GiB in use")));
}

TEST_F(SmokeOnGpus, AFabricThatIsNotReadyFailsTheNode) {
  config.skip_gpu_tests = true;
  nvml = fake_nvml::machine("nvswitch-4");
  nvml.fabric_state = vendor::NVML_GPU_FABRIC_STATE_COMPLETED;
  EXPECT_THAT(reasons(), IsEmpty());
  nvml.fabric_health = vendor::NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("GPUs 0,1,2,3, the bandwidth is degraded (nvswitch-not-routing)")));
  nvml.has_fabric_health = false;
  nvml.fabric_result = vendor::NVML_ERROR_UNKNOWN;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("registration failed")));
  nvml.fabric_state = vendor::NVML_GPU_FABRIC_STATE_IN_PROGRESS;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("still in progress")));
}

TEST_F(SmokeOnGpus, AGpuWithNoLanesFailsAndSoDoesAWholeBoardThatLacksSome) {
  config.skip_gpu_tests = true;
  nvml = fake_nvml::machine("nvswitch");
  nvml.far_end = [](unsigned gpu, unsigned) { return gpu == 5 ? fake_nvml::kDown : fake_nvml::kSwitch; };
  nvml.nvlink = [](unsigned a, unsigned b) { return a != 5 && b != 5; };
  EXPECT_THAT(reasons(), ElementsAre("xgmi: GPU 5 has 0 of 18 NVLink lanes up (nvlink-lanes-down)"));
  nvml = fake_nvml::machine("nvswitch");
  nvml.far_end = [](unsigned, unsigned lane) { return lane < 9 ? fake_nvml::kSwitch : fake_nvml::kDown; };
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("GPU 7 has 9 of 18 NVLink lanes up")));
  nvml.gpus = 4;
  EXPECT_THAT(reasons(), IsEmpty()) << "a virtual machine with half of the board";
}

TEST_F(SmokeOnGpus, NvmlsCardIsJudgedByItsSlotAndNeedsNoDriverInSysfs) {
  config.skip_gpu_tests = true;
  nvml.gpus = 1;
  nvml.pcie_width = 8;
  fake_nvml::install(nvml);
  const MadeUpNode tree;
  const std::string card = tree.add_pci({"000f:00:01.0", "000f:1a:00.0"}, 0);
  tree.write(card + "/vendor", "0x10de");
  tree.write(card + "/class", "0x030200");
  tree.write(tree.pci("000f:00:01.0") + "/max_link_width", "8");
  topology::HostFacts host = tree.facts();
  topology::fill_machine(host, tree.root(), topology::gpus::survey_nvml(std::chrono::seconds(60)));
  result = tool::smoke::judge_node({{host}, std::vector<tool::smoke::GpuEvidence>(1)}, config);
  EXPECT_THAT(result.fail_reasons(), IsEmpty());
  EXPECT_EQ(result.gpus.at(0).health.link.max_width, 8);
}

}  // namespace
}  // namespace rw
