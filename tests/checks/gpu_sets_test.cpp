#include "rankwire/topo/gpu_sets.hpp"

#include <gmock/gmock.h>

namespace rw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// `lanes` gives each pair's NVLink lanes, or 0. The two halves are on different sockets.
topology::Machine wired(int gpus, auto lanes) {
  topology::Machine machine;
  machine.gpus.resize(gpus);
  for (const auto& [a, b] : topology::pairs_of(machine.every_gpu())) {
    const topology::system::PciePath pcie =
        2 * a / gpus == 2 * b / gpus ? topology::system::PciePath::kNumaNode : topology::system::PciePath::kSystem;
    machine.set_path(a, b, {pcie, lanes(a, b) > 0, lanes(a, b) > 0 ? std::optional(lanes(a, b)) : std::nullopt, {}});
  }
  return machine;
}

tool::topo::SetVerdict verdict(const topology::Machine& machine, const char* gpus) {
  return tool::topo::judge_set(machine, *tool::topo::parse_gpus(machine, gpus));
}
tool::topo::Pick best(const topology::Machine& machine, int count) {
  return *tool::topo::pick_gpus(machine, machine.every_gpu(), count);
}

TEST(GpuSets, MoreThanTwoNeedALinkBetweenEveryPair) {
  topology::Machine machine = wired(4, [](int a, int b) { return a + b == 3 ? 4 : 0; });
  EXPECT_EQ(verdict(machine, "3,0").is_safe, true);
  EXPECT_EQ(verdict(machine, "0,1").is_safe, std::nullopt);
  machine.set_path(0, 1, {{}, false, {}, true});
  EXPECT_EQ(verdict(machine, "0,1").is_safe, true);
  EXPECT_EQ(verdict(machine, "0,3,1").is_safe, false);
  EXPECT_EQ(verdict(machine, "0,3,1").culprit, topology::GpuPair(0, 1));
  machine.gpus[3].mig = true;
  EXPECT_THAT(verdict(machine, "0,3").reason, HasSubstr("GPU 3 is in MIG mode"));
}

TEST(GpuSets, AKnownFaultOutweighsAnUnknownPair) {
  topology::Machine machine = wired(3, [](int, int) { return 2; });
  machine.set_path(0, 1, {});
  EXPECT_EQ(verdict(machine, "0-2").is_safe, std::nullopt);
  machine.set_path(1, 2, {{}, true, 2, false});
  EXPECT_EQ(verdict(machine, "0-2").is_safe, false);
  EXPECT_EQ(verdict(machine, "0-2").reason, "GPU 1 and GPU 2 have no working peer access");
}

TEST(GpuSets, ThePickIsSafeThenLinkedThenNear) {
  const topology::Machine bridged = wired(8, [](int a, int b) {
    return a >= 4 && a + b == 11 ? a : a == 0 && b == 1 ? 2 : 0;
  });
  EXPECT_THAT(best(bridged, 2).verdict.gpus, ElementsAre(5, 6));
  EXPECT_THAT(best(bridged, 4).verdict.gpus, ElementsAre(4, 5, 6, 7));
  const topology::Machine odd_clique = wired(8, [](int a, int b) {
    return a % 2 == 1 && b % 2 == 1 ? 1 : b == a + 2 ? 6 : 0;
  });
  EXPECT_THAT(best(odd_clique, 4).verdict.gpus, ElementsAre(1, 3, 5, 7));
  EXPECT_TRUE(best(odd_clique, 4).is_exhaustive);
}

TEST(GpuSets, ALargeMachinesIslandIsFoundWithoutTryingEverySet) {
  const tool::topo::Pick pick = best(wired(72, [](int a, int b) { return a % 9 == 8 && b % 9 == 8 ? 18 : 0; }), 8);
  EXPECT_THAT(pick.verdict.gpus, ElementsAre(8, 17, 26, 35, 44, 53, 62, 71));
  EXPECT_FALSE(pick.is_exhaustive);
}

TEST(GpuSets, BadRequestsNameTheirCause) {
  const topology::Machine machine = wired(4, [](int, int) { return 0; });
  for (const auto& [list, cause] : {std::pair("0,4", "the last one listed is GPU 3"),
                                    {"0-2,1", "GPU 1 twice"},
                                    {"-1", "no number or range"},
                                    {"3-1", "no number or range"},
                                    {",", "names no GPU"}}) {
    EXPECT_THAT(tool::topo::parse_gpus(machine, list).status().message(), HasSubstr(cause));
  }
  EXPECT_THAT(tool::topo::pick_gpus(machine, machine.every_gpu(), 5).status().message(),
              HasSubstr("to choose from is 4"));
}

}  // namespace
}  // namespace rw
