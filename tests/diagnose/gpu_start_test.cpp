#include "diagnose/gpu_start.hpp"

#include <gmock/gmock.h>

#include "support/made_up_node.hpp"

namespace rw {
namespace {

TEST(GpuStart, AmdGpusFailUnderARocmThatCannotStartThemAndWarnWithoutOne) {
  const MadeUpNode node("amd1");
  node.add_amd_gpus(2);
  HostFacts host = node.facts();
  const GpuCensus broken = {"amd1", {}, {0, "hipErrorNoDevice"}};
  const Finding failure = find_unusable_gpus(host, broken).value();
  EXPECT_EQ(failure.level, Level::kFail);
  EXPECT_THAT(failure.hosts, testing::ElementsAre("amd1"));
  EXPECT_EQ(failure.message, "KFD shows the job 2 GPUs, but HIP cannot start any: hipErrorNoDevice");

  const GpuCensus laptop = {"amd1", {}, {0, "no libamdhip64", true}};
  EXPECT_FALSE(find_unusable_gpus(host, laptop));
  EXPECT_EQ(find_untested_gpus(host, laptop, "").value().message,
            "the tests used host memory, and left out 2 GPUs: no libamdhip64");

  const GpuCensus sound = {"amd1", {}, {2}};
  EXPECT_FALSE(find_unusable_gpus(host, sound));
  EXPECT_THAT(find_untested_gpus(host, sound, "a peer has none").value().message, testing::EndsWith("a peer has none"));

  host.cuda_variables.rocr_visible_devices = "";
  EXPECT_FALSE(find_unusable_gpus(host, broken));
  EXPECT_FALSE(find_untested_gpus(host, broken, ""));
}

}  // namespace
}  // namespace rw
