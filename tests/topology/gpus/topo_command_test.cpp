// The real program, which finds the fake NVML and the fake CUDA driver on its library path.
#include <nlohmann/json.hpp>

#include "cli/program.hpp"

#ifndef FAKE_CUDA_DIRECTORY
#define FAKE_CUDA_DIRECTORY FAKE_NVML_DIRECTORY  // A build without the kernels has no fake driver.
#endif

namespace rw {
namespace {

using Json = nlohmann::json;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct TopoCommand : ProgramTest {
  /// `settings` start with the name of the fake machine. Unless they say otherwise, CUDA finds no GPU.
  int rankwire(const std::string& settings, const std::string& arguments) {
    return shell("unset CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER\nLD_LIBRARY_PATH='" FAKE_NVML_DIRECTORY
                 "':'" FAKE_CUDA_DIRECTORY "':$LD_LIBRARY_PATH FAKE_CUDA_GPUS=0 FAKE_NVML=" +
                 settings + " rankwire " + arguments);
  }

  int topo(const std::string& settings, const std::string& flags = "") {
    const int status = rankwire(settings, "topo --json " + flags);
    report = Json::parse(output);
    return status;
  }

  /// The value at a JSON pointer, as compact text.
  std::string at(const std::string& pointer) const { return report.at(Json::json_pointer(pointer)).dump(); }

  std::vector<std::string> codes() const {
    std::vector<std::string> found;
    for (const Json& finding : report["findings"]) found.push_back(finding["code"]);
    return found;
  }

  Json report;
};

TEST_F(TopoCommand, TheMachineOfTheHangIsFourIslands) {
  ASSERT_EQ(topo("bridged"), 0) << output;
  EXPECT_EQ(at("/schema"), "1");
  EXPECT_EQ(at("/nvlink_pairs"), "[[0,1],[2,3],[4,7],[5,6]]");
  EXPECT_EQ(at("/nvlink_islands"), "[[0,1],[2,3],[4,7],[5,6]]");
  EXPECT_EQ(at("/full_nvlink"), "false");
  EXPECT_EQ(at("/gpus/7/bus_id"), "\"000f:21:00.0\"");
  EXPECT_EQ(at("/gpus/7/numa_node"), "1");
  EXPECT_EQ(at("/probe"), "null");
  EXPECT_THAT(codes(), ElementsAre("partial-nvlink"));
}

TEST_F(TopoCommand, PrintsTheMatrixAndEachPairsTransport) {
  ASSERT_EQ(rankwire("bridged CUDA_VISIBLE_DEVICES=7,5,4", "topo"), 0) << output;
  EXPECT_THAT(output, ContainsRegex("GPU5 +1 +NVIDIA H100 PCIe +64 GiB"));
  EXPECT_THAT(output, ContainsRegex("GPU4 +SYS +SYS +SYS +SYS +X +PIX +NODE +NV12"));
  EXPECT_THAT(output, ContainsRegex("nominal GB/s +nominal us"));
  EXPECT_THAT(output, ContainsRegex("nvlink +NV12 +318.7 +1.0 +0-1 2-3 4-7 5-6\n"));
  EXPECT_THAT(output, ContainsRegex("pcie-p2p +PIX +31.5 +5.0 +4-5 6-7\n"));
  EXPECT_THAT(output, ContainsRegex("host-staged +SYS +31.5 +20.0 +0-4 "));
  EXPECT_THAT(output, HasSubstr("no NVLink between GPU 7 and GPU 5"));
  EXPECT_THAT(output, HasSubstr("CUDA_VISIBLE_DEVICES=GPU-a7000000,GPU-a4000000\n"));
}

TEST_F(TopoCommand, JudgesTheVisibleGpusHoweverTheyAreNamed) {
  for (const auto& [list, gpus, full] : {std::tuple{"7,4", "[7,4]", "true"},
                                         {"4,5", "[4,5]", "false"},
                                         {"GPU-a6,GPU-a5000000-1111-2222-3333-444444444444", "[6,5]", "true"},
                                         {"0,1,8,2", "[0,1]", "true"},
                                         {"", "[]", "false"}}) {
    ASSERT_EQ(topo(std::string("bridged CUDA_VISIBLE_DEVICES=") + list), 0) << output;
    EXPECT_EQ(at("/visible/gpus"), gpus);
    EXPECT_EQ(at("/visible/full_nvlink"), full) << list;
    EXPECT_EQ(report["gpus"].size(), 8);
  }
  EXPECT_THAT(codes(), ElementsAre("no-visible-gpu"));
}

TEST_F(TopoCommand, ACubeMeshIsOneIslandThatIsNotFullyLinked) {
  ASSERT_EQ(topo("dgx1"), 0) << output;
  EXPECT_EQ(report["nvlink_pairs"].size(), 16);
  EXPECT_EQ(at("/nvlink_islands"), "[[0,1,2,3,4,5,6,7]]");
  EXPECT_EQ(at("/full_nvlink"), "false");
  EXPECT_EQ(at("/pairs/0/nominal_gbs"), "25.781");
  EXPECT_EQ(at("/pairs/3/nvlink_lanes"), "2");
  EXPECT_THAT(at("/findings/0/remedy"), HasSubstr("GPUs 0,1,2,3"));
}

TEST_F(TopoCommand, ASwitchLinksEveryPairEvenWhereAVirtualMachineHidesIt) {
  for (const char* machine : {"nvswitch", "virtual"}) {
    ASSERT_EQ(topo(machine), 0) << output;
    EXPECT_EQ(at("/full_nvlink"), "true");
    EXPECT_EQ(at("/pairs/5/nvlink_lanes"), "18");
    EXPECT_THAT(codes(), IsEmpty());
  }
}

TEST_F(TopoCommand, LanesUpToASwitchAreNoLinkAndLanesDownAreNamed) {
  ASSERT_EQ(topo("no-fabric"), 0) << output;
  EXPECT_EQ(at("/nvlink_pairs"), "[]");
  EXPECT_THAT(codes(), ElementsAre("nvswitch-not-routing"));
  ASSERT_EQ(topo("lanes-down"), 0) << output;
  EXPECT_EQ(at("/findings/0/message"), "\"GPU 2 has 14 of 18 NVLink lanes up\"");
}

TEST_F(TopoCommand, PcieAloneIsNoFault) {
  ASSERT_EQ(topo("pcie"), 0) << output;
  EXPECT_EQ(at("/nvlink_pairs"), "[]");
  EXPECT_EQ(at("/pairs/0/transport"), "\"pcie-p2p\"");
  EXPECT_THAT(codes(), IsEmpty());
}

TEST_F(TopoCommand, AMigInstanceHasNoPeers) {
  const std::string list = "MIG-GPU-a1000000-1111-2222-3333-444444444444/2/0,GPU-a0";
  ASSERT_EQ(topo("mig CUDA_VISIBLE_DEVICES=" + list), 0) << output;
  EXPECT_EQ(at("/visible/gpus"), "[1,0]");
  EXPECT_EQ(at("/visible/full_nvlink"), "false");
  EXPECT_EQ(at("/pairs/0/transport"), "\"host-staged\"");
  EXPECT_EQ(report["gpus"][1]["mig_instances"].size(), 2);
  EXPECT_THAT(codes(), testing::Contains("mig-enabled"));
}

TEST_F(TopoCommand, AGb10HasTheHostsMemory) {
  ASSERT_EQ(topo("gb10"), 0) << output;
  EXPECT_EQ(at("/gpus/0/shares_host_memory"), "true");
  EXPECT_EQ(at("/full_nvlink"), "false");
  ASSERT_EQ(shell("awk '/^MemTotal:/ { print $2 }' /proc/meminfo"), 0);
  EXPECT_EQ(at("/gpus/0/memory_bytes"), std::to_string(std::stoull(output) * 1024));
}

TEST_F(TopoCommand, ALostGpuFailsAndKeepsItsNumber) {
  for (const char* machine : {"lost", "lost-but-remembered"}) {
    EXPECT_EQ(topo(machine), 1) << output;
    EXPECT_EQ(at("/gpus/1/state"), "\"lost\"");
    EXPECT_EQ(at("/nvlink_pairs"), "[[0,2],[0,3],[2,3]]");
    EXPECT_EQ(at("/full_nvlink"), "null");
    EXPECT_THAT(codes(), ElementsAre("lost-gpu"));
  }
}

TEST_F(TopoCommand, AGpuThatTheJobWasNotGivenIsNoFault) {
  ASSERT_EQ(topo("withheld CUDA_VISIBLE_DEVICES=0,1"), 0) << output;
  EXPECT_EQ(at("/visible/gpus"), "[1,2]");
  EXPECT_THAT(codes(), ElementsAre("withheld-gpu"));
}

TEST_F(TopoCommand, AFailedQueryIsUnknown) {
  ASSERT_EQ(topo("failing-query"), 0) << output;
  EXPECT_EQ(at("/full_nvlink"), "null");
  EXPECT_EQ(at("/pairs/0/transport"), "\"unknown\"");
  EXPECT_THAT(codes(), ElementsAre("nvlink-unknown"));
}

TEST_F(TopoCommand, GivesUpOnADriverThatNeverAnswers) {
  EXPECT_EQ(topo("hung RANKWIRE_TIMEOUT=1", "--probe"), 1) << output;
  EXPECT_EQ(at("/findings/0/code"), "\"driver-hung\"");
  EXPECT_THAT(report["numa_nodes"], testing::Not(IsEmpty()));
  EXPECT_EQ(rankwire("hung-gpu RANKWIRE_TIMEOUT=1", "topo"), 1);
  EXPECT_THAT(output, HasSubstr("no answer within 2 s, while reading GPU 2"));
}

TEST_F(TopoCommand, EndsWithItsOwnStatusThoughTheDriversExitHandlerHangs) {
  EXPECT_EQ(topo("hung-at-exit timeout 15"), 0) << output;
  EXPECT_THAT(report["gpus"], testing::SizeIs(4));
}

TEST_F(TopoCommand, WithoutADriverItSaysSoAndShowsTheRest) {
  ASSERT_EQ(rankwire("no-module", "topo"), 0) << output;
  EXPECT_THAT(output, HasSubstr("No NVIDIA driver: nvmlInit failed: Driver Not Loaded"));
  EXPECT_THAT(output, ContainsRegex("NUMA placement\n\n +node +CPUs +memory\n +[0-9]"));
}

TEST_F(TopoCommand, TextFromOutsideCannotSteerTheTerminal) {
  ASSERT_EQ(rankwire("mixed CUDA_VISIBLE_DEVICES=\"$(printf '\\033[1m')\"", "topo"), 0) << output;
  EXPECT_THAT(output, HasSubstr("Small|<card>\\x1b[2J"));
  EXPECT_THAT(output, HasSubstr("[bad-visible-devices]"));
  EXPECT_THAT(output, testing::Not(HasSubstr("\x1b")));
}

TEST_F(TopoCommand, RefusesABadSetting) {
  EXPECT_EQ(rankwire("pcie RANKWIRE_TIMEOUT=soon", "topo"), 2);
  EXPECT_THAT(output, HasSubstr("RANKWIRE_TIMEOUT"));
}

TEST_F(TopoCommand, PreflightReportsTheSameFacts) {
  // Only NVML is faked here, so CUDA could not start these GPUs.
  const std::string arguments = "preflight --gpu --device cpu --ranks-per-node 2 --dump-path . --report-file-name r";
  ASSERT_EQ(rankwire("bridged", arguments), 0) << output;
  EXPECT_THAT(directory.read("/r.md"), ContainsRegex("GPU4 \\| SYS .*\\| NV12 "));
  report = Json::parse(directory.read("/r.json"));
  EXPECT_EQ(at("/nodes/0/topology/nvlink_pairs"), "[[0,1],[2,3],[4,7],[5,6]]");
  EXPECT_THAT(codes(), testing::AllOf(testing::Contains("partial-nvlink"), testing::Not(testing::Contains("no-gpu"))));
  EXPECT_EQ(rankwire("lost", arguments), 1);
  EXPECT_THAT(output, HasSubstr("lost-gpu"));
}

TEST_F(TopoCommand, AProbeThatCannotUseTheGpusDoesNotPass) {
  EXPECT_EQ(topo("nvswitch", "--probe"), 2) << output;
  EXPECT_THAT(codes(), ElementsAre("not-probed"));
  EXPECT_EQ(topo("nvswitch CUDA_VISIBLE_DEVICES=", "--probe"), 0) << output;
}

struct TopoWithCuda : TopoCommand {
  void SetUp() override {
    if (std::string_view(FAKE_CUDA_DIRECTORY) == FAKE_NVML_DIRECTORY) GTEST_SKIP() << "it needs nvcc and cuda.h";
  }

  std::vector<std::string> outcomes() const {
    std::vector<std::string> found;
    for (const Json& pair : report["probe"]) found.push_back(pair["outcome"]);
    return found;
  }
};

TEST_F(TopoWithCuda, AsksCudaWhereTheVariablesLeaveADoubt) {
  ASSERT_EQ(topo("mixed CUDA_VISIBLE_DEVICES=0,1"), 0) << output;
  EXPECT_EQ(at("/visible/gpus"), "null");
  ASSERT_EQ(topo("mixed CUDA_VISIBLE_DEVICES=0,1 FAKE_CUDA_GPUS=2"), 0) << output;
  EXPECT_EQ(at("/visible/gpus"), "[0,1]");
}

TEST_F(TopoWithCuda, MeasuresEachOrderedPair) {
  ASSERT_EQ(topo("nvswitch-4 FAKE_CUDA_GPUS=2", "--probe"), 0) << output;
  EXPECT_THAT(outcomes(), ElementsAre("passed", "passed", "passed", "passed"));
  EXPECT_TRUE(report["probe"][1]["measured_gbs"].is_number());
  EXPECT_TRUE(report["probe"][1]["measured_latency_us"].is_number());
  EXPECT_THAT(codes(), IsEmpty());
}

TEST_F(TopoWithCuda, ACopyThatLosesItsBytesIsAFinding) {
  EXPECT_EQ(topo("pcie FAKE_CUDA_GPUS=3 FAKE_CUDA_LOSES_COPIES=2-0", "--probe"), 1) << output;
  EXPECT_EQ(at("/probe/6/outcome"), "\"failed\"");
  EXPECT_EQ(at("/probe/6/measured_gbs"), "null");
  EXPECT_EQ(at("/probe/7/outcome"), "\"passed\"");
  EXPECT_THAT(output, HasSubstr("GPU 2 to GPU 0 failed the test: a copy reported success"));
  EXPECT_THAT(at("/findings/0/remedy"), HasSubstr("ACS"));
}

TEST_F(TopoWithCuda, StoresThatVanishFailOnlyTheirDirection) {
  EXPECT_EQ(rankwire("pcie FAKE_CUDA_GPUS=2 FAKE_CUDA_LOSES_STORES=0-1", "topo --probe"), 1) << output;
  EXPECT_THAT(output, ContainsRegex("GPU0 +GPU1 +failed +- +- +a kernel's stores reported success"));
  EXPECT_THAT(output, ContainsRegex("GPU1 +GPU0 +passed +[0-9]"));
  EXPECT_THAT(output, HasSubstr("fail [broken-p2p]"));
  EXPECT_THAT(output, HasSubstr("not safe: GPU 0 and GPU 1 have no working peer access"));
}

}  // namespace
}  // namespace rw
