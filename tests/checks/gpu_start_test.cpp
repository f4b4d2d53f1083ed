#include "rankwire/checks/gpu_start.hpp"

#include <gmock/gmock.h>

#include "support/made_up_node.hpp"
#include "topology/host_machine.hpp"

namespace rw {
namespace {

TEST(GpuStart, AmdGpusFailUnderARocmThatCannotStartThemAndWarnWithoutOne) {
  const MadeUpNode node("amd1");
  node.add_amd_gpus(2);
  topology::HostFacts host = node.facts();
  const tool::checks::GpuCensus broken = {"amd1", {}, {0, "hipErrorNoDevice"}};
  const tool::Finding failure = tool::checks::find_unusable_gpus(host, broken).value();
  EXPECT_EQ(failure.level, tool::Level::kFail);
  EXPECT_THAT(failure.hosts, testing::ElementsAre("amd1"));
  EXPECT_EQ(failure.message, "KFD shows the job 2 GPUs, but HIP cannot start any: hipErrorNoDevice");

  const tool::checks::GpuCensus laptop = {"amd1", {}, {0, "no libamdhip64", true}};
  EXPECT_FALSE(tool::checks::find_unusable_gpus(host, laptop));
  EXPECT_EQ(tool::checks::find_untested_gpus(host, laptop, "").value().message,
            "the tests used host memory, and left out 2 GPUs: no libamdhip64");

  const tool::checks::GpuCensus sound = {"amd1", {}, {2}};
  EXPECT_FALSE(tool::checks::find_unusable_gpus(host, sound));
  EXPECT_THAT(tool::checks::find_untested_gpus(host, sound, "a peer has none").value().message,
              testing::EndsWith("a peer has none"));

  host.cuda_variables.rocr_visible_devices = "";
  EXPECT_FALSE(tool::checks::find_unusable_gpus(host, broken));
  EXPECT_FALSE(tool::checks::find_untested_gpus(host, broken, ""));
}

TEST(GpuStart, CardsWhoseDriverDoesNotAnswerFailAJobOnGpusAndWarnAnyOther) {
  const MadeUpNode node("n1");
  topology::HostFacts host = node.facts();
  const topology::gpus::NvmlSurvey nvml = {topology::gpus::DriverState::kUnavailable, "no module"};
  topology::fill_machine(host, node.root(), nvml);
  const tool::checks::GpuCensus census = {"n1", {0, "no driver"}};
  EXPECT_FALSE(tool::checks::find_unusable_gpus(host, census, true));

  host.machine.cards = {{"0000:01:00.0", "NVIDIA"}, {"0000:02:00.0", "NVIDIA"}};
  topology::fill_machine(host, node.root(), nvml);
  EXPECT_THAT(tool::checks::find_unusable_gpus(host, census, true).value().message,
              testing::HasSubstr("2 NVIDIA cards"));
  EXPECT_FALSE(tool::checks::find_unusable_gpus(host, census, false));
  EXPECT_EQ(tool::checks::find_untested_gpus(host, census, "").value().message,
            "the tests used host memory, and left out 2 GPUs: no driver");

  host.cuda_variables.visible_devices = "";
  EXPECT_FALSE(tool::checks::find_unusable_gpus(host, census, true));
  EXPECT_FALSE(tool::checks::find_untested_gpus(host, census, ""));
}

}  // namespace
}  // namespace rw
