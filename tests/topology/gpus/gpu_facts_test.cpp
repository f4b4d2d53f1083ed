#include "topology/gpus/gpu_facts.hpp"

#include <gmock/gmock.h>

#include "fakes/nvml/fake_nvml.hpp"
#include "topology/host_machine.hpp"
#include "vendor/nvml.hpp"

namespace rw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

topology::gpus::GpuFacts facts_of(fake_nvml::Host host) {
  fake_nvml::install(std::move(host));
  const Result<vendor::Nvml> nvml = vendor::Nvml::load();
  const Result<topology::gpus::GpuFacts> facts = nvml.ok() ? topology::gpus::read_gpu_facts(*nvml) : nvml.status();
  EXPECT_EQ(facts.status().message(), "");
  return facts.ok() ? *facts : topology::gpus::GpuFacts{};
}

std::optional<bool> full(const topology::gpus::GpuFacts& facts, std::initializer_list<int> job) {
  std::vector<std::string> uuids;
  for (const int gpu : job) uuids.push_back(fmt::format("GPU-{}", gpu));
  return topology::full_nvlink(topology::machine_of(facts), uuids);
}

fake_nvml::Host with_short_uuids(const char* machine) {
  fake_nvml::Host host = fake_nvml::machine(machine);
  host.uuid = fake_nvml::Host().uuid;
  return host;
}

bool switched(unsigned /*from*/, unsigned /*to*/) { return true; }

TEST(GpuFacts, CardsBridgedInPairsAreNotFullyLinkedThoughEveryLinkIsUp) {
  const topology::gpus::GpuFacts facts = facts_of(with_short_uuids("bridged"));
  for (const topology::gpus::NvmlGpu& gpu : facts.gpus) EXPECT_EQ(gpu.lanes.size(), 12U);
  EXPECT_THAT(topology::machine_of(facts).nvlink_pairs(), ElementsAre(Pair(0, 1), Pair(2, 3), Pair(4, 7), Pair(5, 6)));
  EXPECT_EQ(full(facts, {0, 1, 2, 3}), false);
  EXPECT_EQ(full(facts, {4, 5}), false);
  EXPECT_EQ(full(facts, {7, 4}), true);
}

TEST(GpuFacts, ACubeMeshIsFullyLinkedOnlyWithinAFace) {
  const topology::gpus::GpuFacts facts = facts_of(with_short_uuids("dgx1"));
  EXPECT_EQ(topology::machine_of(facts).nvlink_pairs().size(), 16U);
  EXPECT_EQ(full(facts, {4, 5, 6, 7}), true);
  EXPECT_EQ(full(facts, {0, 1, 2, 3, 4}), false);
}

TEST(GpuFacts, ASwitchLinksEveryPairButNoGpuToItself) {
  const topology::gpus::GpuFacts facts = facts_of({8, switched});
  EXPECT_EQ(full(facts, {0, 1, 2, 3, 4, 5, 6, 7}), true);
  EXPECT_EQ(full(facts, {3}), false);
  EXPECT_EQ(full(facts, {3, 3}), false);
}

TEST(GpuFacts, PeerAccessOverPcieIsNotNvlink) {
  EXPECT_THAT(topology::machine_of(facts_of({4})).nvlink_pairs(), IsEmpty());
}

TEST(GpuFacts, ALinkInOneDirectionDoesNotCount) {
  const topology::gpus::GpuFacts facts = facts_of({2, [](unsigned a, unsigned b) { return a < b; }});
  EXPECT_THAT(topology::machine_of(facts).nvlink_pairs(), IsEmpty());
  EXPECT_EQ(full(facts, {0, 1}), false);
}

TEST(GpuFacts, AFailedQueryIsUnknownAndNeverALink) {
  const topology::gpus::GpuFacts facts =
      facts_of({.gpus = 2, .nvlink = switched, .p2p_result = vendor::NVML_ERROR_UNKNOWN});
  EXPECT_THAT(topology::machine_of(facts).nvlink_pairs(), IsEmpty());
  EXPECT_EQ(full(facts, {0, 1}), std::nullopt);
}

TEST(GpuFacts, ALostGpuIsReportedAndTheRestAreRead) {
  const topology::gpus::GpuFacts facts = facts_of({.gpus = 3, .nvlink = switched, .lost = {1}});
  EXPECT_THAT(facts.unreadable, ElementsAre("GPU 1: nvmlDeviceGetHandleByIndex failed: GPU is lost"));
  EXPECT_EQ(full(facts, {0, 2}), true);
  EXPECT_EQ(full(facts, {0, 1, 2}), std::nullopt);
}

TEST(GpuFacts, APartitionedGpuHasNoPeers) {
  const topology::gpus::GpuFacts facts = facts_of({.gpus = 3, .nvlink = switched, .partitioned = {0}});
  EXPECT_THAT(topology::machine_of(facts).nvlink_pairs(), ElementsAre(Pair(1, 2)));
  ASSERT_EQ(facts.gpus.at(0).mig_instances.size(), 2U);
  EXPECT_EQ(topology::full_nvlink(topology::machine_of(facts),
                                  std::vector<std::string>{facts.gpus[0].mig_instances[0].uuid, "GPU-1"}),
            false);
}

TEST(GpuFacts, AGpuThatSharesTheHostsMemoryHasNoSizeOfItsOwn) {
  const topology::gpus::GpuFacts facts = facts_of({.gpus = 1, .memory_result = vendor::NVML_ERROR_NOT_SUPPORTED});
  ASSERT_EQ(facts.gpus.size(), 1U);
  EXPECT_EQ(facts.gpus[0].memory_bytes, std::nullopt);
  EXPECT_EQ(facts.gpus[0].bus_id, "000f:1a:00.0");
}

TEST(GpuFacts, NoDriverIsUnavailableWithTheReason) {
  fake_nvml::install({.init_result = vendor::NVML_ERROR_DRIVER_NOT_LOADED});
  const Status status = vendor::Nvml::load().status();
  EXPECT_EQ(status.code(), RW_ERROR_UNAVAILABLE);
  EXPECT_THAT(status.message(), HasSubstr("Driver Not Loaded"));
}

}  // namespace
}  // namespace rw
