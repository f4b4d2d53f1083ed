// Smoke without a GPU runtime: its children, its rules on directory trees, and its files.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <thread>

#include "rankwire/smoke/children.hpp"
#include "rankwire/smoke/files.hpp"
#include "rankwire/smoke/node_verdict.hpp"
#include "rankwire/smoke/report.hpp"
#include "rankwire/smoke/screen.hpp"
#include "support/made_up_node.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Children, OneThatHangsOrCrashesCostsOnlyItsOwnAnswer) {
  std::string large(1 << 20, 'x');
  const auto hangs = [](const tool::smoke::BeginStep& begin) -> std::string {
    begin("waiting for ever", 100ms);
    for (;;) ::pause();
  };
  const auto crashes = [](const tool::smoke::BeginStep& begin) {
    begin("falling over", 60s);
    return std::to_string(::raise(SIGKILL));
  };
  const auto outcomes =
      tool::smoke::run_in_children({hangs, crashes, [&](const tool::smoke::BeginStep&) { return large; }}, [] {});
  EXPECT_EQ(outcomes[0].status.code(), RW_ERROR_TIMEOUT);
  EXPECT_EQ(outcomes[0].status.message(), "no answer within 0.1 s, while waiting for ever");
  EXPECT_EQ(outcomes[1].status.message(), "its process ended (Killed), while falling over");
  EXPECT_TRUE(outcomes[2].answer == large);
}

TEST(Children, RunAtTheSameTime) {
  const ScratchDirectory directory;
  const auto meet = [&](const char* own, const char* other) {
    return [=, &directory](const tool::smoke::BeginStep&) {
      directory.write(own, "here");
      while (directory.read(other).empty()) std::this_thread::sleep_for(1ms);
      return std::string("met");
    };
  };
  for (const tool::smoke::ChildOutcome& each :
       tool::smoke::run_in_children({meet("/a", "/b"), meet("/b", "/a")}, [] {}))
    EXPECT_EQ(each.answer, "met");
}

TEST(KernelLog, IsJudgedBySeverityAndAge) {
  const auto judge = [](const char* text, double age_seconds) -> std::string {
    for (const auto& [rule, check_result] : tool::smoke::check_kernel_log({{age_seconds, text}}, 900)) {
      if (const auto finding = check_result.finding("a"))
        return fmt::format("{} {}", tool::name_of(finding->level), finding->code);
    }
    return "";
  };
  const char* const lost = "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus.";
  EXPECT_EQ(judge(lost, 60), "fail gpu-xid");
  EXPECT_EQ(judge(lost, 9000), "warn gpu-xid");
  EXPECT_EQ(judge("NVRM: Xid (PCI:0009:01:00): 43, pid=79, name=python", 60), "info gpu-xid");
  EXPECT_EQ(judge("NVRM: Xid (PCI:0000:3b:00): 63, Row Remapper", 60), "warn gpu-xid");
  EXPECT_EQ(judge("NVRM: Xid (PCI:0000:3b:00): 63, Row Remapper", 9000), "");
  EXPECT_EQ(judge("amdgpu 0000:03:00.0: amdgpu: GPU reset(2) failed", 1), "fail gpu-kernel-error");
  EXPECT_EQ(judge("amdgpu 0000:03:00.0: amdgpu: 1 correctable hardware errors detected in umc block", 1), "");
  EXPECT_EQ(judge("{1}[Hardware Error]: event severity: fatal", 1), "fail host-kernel-error");
  EXPECT_EQ(judge("{1}[Hardware Error]: event severity: corrected", 1), "warn host-kernel-error");
  EXPECT_EQ(judge("r8169 0000:02:00.0 eth0: RTL8168h, XID 541, IRQ 130", 1), "");
}

/// Empty if there is no finding.
std::string level_of(std::initializer_list<const char*> lines) {
  tool::smoke::KernelLog log;
  for (const char* line : lines) log.push_back({1, line});
  std::optional<tool::Level> worst;
  for (const auto& [rule, check_result] : tool::smoke::check_kernel_log(log, 900)) {
    if (const auto finding = check_result.finding("a")) worst = std::max(worst, std::optional(finding->level));
  }
  return worst ? tool::name_of(*worst) : "";
}

TEST(KernelLog, GraveEventsFailHoweverTheyAreSpelled) {
  for (const int xid : {46, 62, 136, 143, 151, 155, 156, 158})
    EXPECT_EQ(level_of({fmt::format("NVRM: Xid (PCI:0000:3b:00): {}, pid=7", xid).c_str()}), "fail") << xid;
  for (const char* line :
       {"NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", "NVRM: fallen off the bus and is not responding",
        "NVRM: Xid (PCI:0008:01:00): 149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 02",
        "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
        "EDAC MC1: 2 UE memory scrubbing error on DIMM_B1", "[Hardware Error]: Deferred error, no action required.",
        "[Hardware Error]: CPU:0 (19:1:1) MC17_STATUS[-|UE|MiscV|AddrV]: 0xbc00",
        "mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 7: be00000000010090",
        "Memory failure: 0x1f2e: recovery action for dirty LRU page: Recovered",
        "MCE: Killing python:77 due to hardware memory corruption fault at 7f00",
        "NMI watchdog: Watchdog detected hard LOCKUP on cpu 3"}) {
    EXPECT_EQ(level_of({line}), "fail") << line;
  }
  const char* const memory = "{2}[Hardware Error]:   section_type: memory error";
  EXPECT_EQ(level_of({"{2}[Hardware Error]: event severity: recoverable", memory}), "fail");
  EXPECT_EQ(level_of({"{2}[Hardware Error]: event severity: corrected", memory}), "warn");
  const char* const bits = "{2}[Hardware Error]:   error_type: 3, multi-bit ECC";
  EXPECT_EQ(level_of({bits}), "fail");
  EXPECT_EQ(level_of({"{2}[Hardware Error]: event severity: corrected", memory, bits}), "warn");
}

TEST(KernelLog, WhatOnlyLooksGraveDoesNotFail) {
  for (const char* line :
       {"NVRM: Xid (PCI:0008:01:00): 145, RLW_CTRL Nonfatal XC0 i0 Link 02",
        "EDAC MC1: 1 CE memory read error on DIMM_B1",
        "mce: [Hardware Error]: CPU 3: Machine Check: 0 Bank 7: 8c00004000010090",
        "pcieport 0000:00:01.0: PCIe Bus Error: severity=Uncorrected (Non-Fatal), type=Transaction Layer"}) {
    EXPECT_EQ(level_of({line}), "warn") << line;
  }
  for (const char* line :
       {"NMI watchdog: Shutting down hard lockup detector on all cpus", "EDAC MC: Ver: 3.0.0",
        "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"}) {
    EXPECT_EQ(level_of({line}), "") << line;
  }
}

TEST(KernelLog, IsAgedByItsOwnClockAndHasARecordOnOneLine) {
  const MadeUpNode tree;
  tree.write("/dev/kmsg", "3,1,4990000000,-;NVRM: it has\\x0aNVRM: gone\n");
  tree.write("/proc/self/sched", "se.exec_start      :   5000000.25\n");
  tree.write("/proc/stat", "cpu  9 0 9 9 0 0 0 0\ncpu0 9 0 9 9 0 0 0 0\n");
  const auto log = topology::system::read_kernel_log(tree.root(), 41000);
  ASSERT_TRUE(log.ok());
  EXPECT_EQ(log->at(0).age_seconds, 10);
  EXPECT_EQ(log->at(0).text, "NVRM: it has NVRM: gone");
}

struct SmokeNode : testing::Test {
  SmokeNode() {
    config.skip_gpu_tests = true;
    config.min_shm_gib = 0;
  }

  std::vector<std::string> reasons() {
    result = tool::smoke::screen_node(
        "a", config, [] {}, tree.root());
    return result.fail_reasons();
  }

  /// Judges the tree's one GPU as if its test had gone so.
  std::vector<std::string> reasons_after(const tool::smoke::GpuTrial& trial) {
    result = tool::smoke::judge_node({{tree.facts()}, std::vector<tool::smoke::GpuEvidence>{{0, trial}}}, config);
    return result.fail_reasons();
  }

  MadeUpNode tree;
  tool::smoke::SmokeConfig config;
  tool::smoke::NodeResult result;
};

TEST_F(SmokeNode, WhatCannotBeCheckedIsSaidAndFailsOnlyWhenStrict) {
  EXPECT_THAT(reasons(), IsEmpty());
  EXPECT_THAT(result.findings.back().message, HasSubstr("kernel-log (cannot read /dev/kmsg"));
  config.strict = true;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("(unchecked)")));
}

TEST_F(SmokeNode, OnlyTheKernelsOwnLinesCount) {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch()).count();
  const auto log_with = [&](int priority) {
    tree.write("/dev/kmsg", fmt::format("6,1,0,-;boot\n SUBSYSTEM=pci\n{},2,{},-;NVRM: Xid (PCI:0000:3b:00): 48, DBE\n",
                                        priority, now));
    return reasons();
  };
  EXPECT_THAT(log_with(12), IsEmpty());
  EXPECT_THAT(log_with(4), ElementsAre(testing::StartsWith("dmesg: 0 min ago the kernel logged 'NVRM: Xid")));
}

TEST_F(SmokeNode, AFileThatBlocksFailsTheNodeAndDoesNotHangIt) {
  tree.add_amd_gpus(1);
  ASSERT_EQ(::mkfifo((tree.path() + tree.gpu(0) + "/vbios_version").c_str(), 0600), 0);
  config.driver_seconds = 0.05;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("(driver-hung)")));
}

TEST_F(SmokeNode, CountsGpusAndFailsOneThatIsHeld) {
  tree.add_amd_gpus(2);
  config.expected_gpus = 2;
  EXPECT_THAT(reasons(), IsEmpty());
  config.expected_gpus = 3;
  EXPECT_THAT(reasons(), ElementsAre("gpu_visibility: a job gets 2 GPUs, and 3 were expected (missing-gpu)"));
  config.expected_gpus.reset();
  tree.write("/sys/class/kfd/kfd/proc/77/vram_101", "4096");
  tree.write("/proc/77/comm", "Long-Named-Moni\n");
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("held by pid 77")));
  config.allowed_processes = "long-named-monitor";
  EXPECT_THAT(reasons(), IsEmpty());
  config.allowed_processes = "long";
  config.allow_foreign_processes = true;
  EXPECT_THAT(reasons(), IsEmpty());
  config.busy_gib = 0.25;
  EXPECT_THAT(reasons(), ElementsAre(HasSubstr("(gpu-busy)")));
}

TEST_F(SmokeNode, CallsTheRollOfRdmaPorts) {
  tree.add_roce_port("mlx5_0", 0);
  tree.add_roce_port("mlx5_1", 1);
  tree.set_port("mlx5_1", "1: DOWN", "3: Disabled");
  tree.write("/proc/self/limits", "Max locked memory  8388608  8388608  bytes\n");
  EXPECT_THAT(reasons(), IsEmpty()) << "a node of CPUs may not use RDMA";
  EXPECT_THAT(tool::smoke::smoke_report(tool::smoke::judge_cluster({result}, {}, {}), config, {}),
              HasSubstr("mlx5_1:1 is DOWN (Disabled)"));
  config.expected_ports = 2;
  EXPECT_THAT(reasons(),
              ElementsAre(HasSubstr("1 of 2 RDMA ports selected, and 2 expected"), HasSubstr("8 MiB, under 32 GiB")));
  config.min_locked_gib = 0;
  config.port_list = "mlx5";
  EXPECT_THAT(reasons(), ElementsAre("nic: mlx5_1:1 is DOWN (Disabled) (rdma-port-down)"));
  tree.set_port("mlx5_1", "4: ACTIVE", "5: LinkUp");
  for (const char* index : {"1", "3"}) tree.write(tree.rdma("mlx5_1") + "/gid_attrs/types/" + index, "IB/RoCE v1");
  EXPECT_THAT(reasons(), ElementsAre("nic: mlx5_1:1 shows no RoCE v2 GID (no-gid)"));
}

TEST_F(SmokeNode, AnAdapterWithNoCableFailsAGpuNodeOnlyIfItIsExpectedOrItsPeersHaveOne) {
  tree.add_amd_gpus(1);
  tree.add_roce_port("mlx5_0", 0);
  reasons();
  tool::smoke::NodeResult cabled = result;
  cabled.host = "cabled";
  tree.set_port("mlx5_0", "1: DOWN", "3: Disabled");
  tree.write("/proc/self/limits", "Max locked memory  8388608  8388608  bytes\n");
  EXPECT_THAT(reasons(), IsEmpty());
  EXPECT_THAT(tool::smoke::judge_cluster({result, cabled}, {}, {}).hosts(false), ElementsAre(result.host));
  config.expected_ports = 1;
  EXPECT_THAT(reasons(), testing::Contains(HasSubstr("rdma-down")));
}

TEST_F(SmokeNode, LinksAndClocksAreJudgedByWhatLastsUnderLoad) {
  tree.add_amd_gpus(1);
  const topology::gpus::GpuHealth good = tree.facts().machine.gpus.at(0).health.value();
  tree.write(tree.gpu(0) + "/current_link_width", "1");
  tree.write(tree.gpu(0) + "/hwmon/hwmon3/temp2_input", "105000");
  const topology::gpus::GpuHealth bad = tree.facts().machine.gpus.at(0).health.value();
  EXPECT_THAT(reasons_after({"", "", true, {bad, good, bad}}), IsEmpty());
  EXPECT_EQ(tool::worst_level(result.findings), tool::Level::kInfo);
  EXPECT_THAT(reasons_after({"", "", true, {bad, bad, bad}}),
              ElementsAre(HasSubstr("slowed by heat"), HasSubstr("runs at x1 of x16 under load")));
}

TEST_F(SmokeNode, ASlotOfEightLanesIsNoFaultUnlessTheLinkHasFewer) {
  tree.add_amd_gpus(1);
  const topology::gpus::GpuHealth of_card = tree.facts().machine.gpus.at(0).health.value();
  tree.write(tree.pci(tree.on_switch(0, 0)[2]) + "/max_link_width", "8");
  const auto reasons_at = [&](unsigned width) {
    tree.write(tree.gpu(0) + "/current_link_width", std::to_string(width));
    topology::gpus::GpuHealth sample = of_card;
    sample.link.width = width;
    return reasons_after({"", "", true, {sample}});
  };
  EXPECT_THAT(reasons_at(8), IsEmpty());
  EXPECT_THAT(reasons(), IsEmpty());
  EXPECT_THAT(result.findings, testing::Each(testing::Field(&tool::Finding::code, testing::Ne("narrow-pcie"))));
  EXPECT_THAT(reasons_at(4), ElementsAre(HasSubstr("runs at x4 of x8")));
}

TEST_F(SmokeNode, AConsolesChipIsNoGpuButACardWithoutItsDriverIs) {
  const auto plug = [&](const char* vendor, const char* device) {
    for (const auto& [file, text] : {std::pair{"/vendor", vendor}, {"/device", device}, {"/class", "0x030000"}})
      tree.write(tree.pci("0000:01:00.0") + file, text);
    return reasons();
  };
  EXPECT_THAT(plug("0x1002", "0x515e"), IsEmpty()) << "ES1000";
  EXPECT_THAT(plug("0x10de", "0x128b"), IsEmpty()) << "GT 710";
  EXPECT_THAT(plug("0x10de", "0x2684"), testing::Contains(HasSubstr("(gpu-without-driver)"))) << "RTX 4090";
}

TEST_F(SmokeNode, AFloorIsTheModelsUnlessOneIsGiven) {
  tree.add_amd_gpus(1);
  config.measure = true;
  const tool::smoke::GpuTrial trial = {"", "", true, {}, 400, 4500};
  EXPECT_THAT(reasons_after(trial), ElementsAre("gpu: GPU 0 multiplies at 400 TFLOPS, under 600 (below-floor)"));
  tree.write(tree.gpu(0) + "/product_name", "AMD Instinct MI250");
  EXPECT_THAT(reasons_after(trial), IsEmpty());
  config.min_copy_gbs = 5000;
  EXPECT_THAT(reasons_after(trial), ElementsAre(HasSubstr("copies at 4500 GB/s, under 5000")));
}

TEST_F(SmokeNode, SurvivesItsJsonAndRefusesDamage) {
  tree.add_amd_gpus(2);
  tree.add_roce_port("mlx5_0", 0);
  config.expected_gpus = 8;
  ASSERT_EQ(reasons().size(), 1);
  const std::string text = tool::smoke::node_json_report(result);
  const Result<tool::smoke::NodeResult> copy = tool::smoke::parse_node_json(text);
  ASSERT_TRUE(copy.ok()) << copy.status().message();
  EXPECT_EQ(tool::smoke::node_json_report(*copy), text);
  EXPECT_EQ(copy->locked_bytes, topology::system::kUnlimited);
  std::string forged = text;
  forged.replace(forged.find("FAIL"), 4, "PASS");
  for (const std::string& bad : {forged, text.substr(0, 200), std::string("[]"), std::string(100000, '['),
                                 std::string(R"({"schema": 1, "host": "a", "status": "PASS"})")}) {
    EXPECT_FALSE(tool::smoke::parse_node_json(bad).ok()) << bad.substr(0, 50);
  }
}

tool::smoke::NodeResult node_named(const std::string& host, std::vector<tool::checks::Trait> fingerprint = {},
                                   const std::string& run_id = "run") {
  tool::smoke::NodeResult node = {host, run_id, 0};
  node.fingerprint = std::move(fingerprint);
  return node;
}

TEST(SmokeCluster, DriftFailsANodeOnlyWhereItIsClearlyTheOddOne) {
  const auto failing = [](const char* trait, const std::vector<std::string>& values, bool allow_drift = false) {
    std::vector<tool::smoke::NodeResult> nodes;
    nodes.reserve(values.size());
    for (const std::string& value : values) nodes.push_back(node_named(std::to_string(nodes.size()), {{trait, value}}));
    return tool::smoke::judge_cluster(nodes, {}, {1, 30, allow_drift}).hosts(false);
  };
  EXPECT_THAT(failing("gpu_driver", {"580", "575", "580"}), ElementsAre("1"));
  EXPECT_THAT(failing("gpu_driver", {"580", "575", "580"}, true), IsEmpty());
  EXPECT_THAT(failing("gpu_driver", {"580", "575"}), IsEmpty());
  EXPECT_THAT(failing("kernel", {"6.8", "6.5", "6.8"}), IsEmpty());
  EXPECT_THAT(failing("rdma_ports", {"10", "8"}), ElementsAre("1"));
  EXPECT_THAT(failing("rdma_ports", {"7", "8", "7"}), IsEmpty());
}

TEST(SmokeCluster, AGpuIsComparedWithItsModelAndAClockWithTheOthers) {
  std::vector<tool::smoke::NodeResult> nodes = {node_named("a"), node_named("b"), node_named("c"), node_named("d")};
  for (tool::smoke::NodeResult& node : nodes) {
    tool::smoke::GpuResult& gpu = node.gpus.emplace_back();
    gpu.model = node.host == "d" ? "small" : "big";
    gpu.gemm_tflops = node.host == "d" ? 50 : node.host == "b" ? 500 : 780;
    node.clock.ahead_seconds = node.host == "c" ? 160 : 100;
  }
  const tool::smoke::ClusterResult cluster = tool::smoke::judge_cluster(nodes, {}, {});
  EXPECT_THAT(cluster.hosts(false), ElementsAre("b"));
  EXPECT_EQ(cluster.findings.back().message, "its clock is 60.0 s ahead of the others'");
  EXPECT_THAT(cluster.findings.back().hosts, ElementsAre("c"));
}

struct SmokeDirectory : testing::Test {
  SmokeDirectory() { EXPECT_TRUE(files.create().ok()); }

  std::vector<std::string> verdicts(const tool::smoke::RunFilter& run, tool::smoke::Expectation expected,
                                    Duration wait_timeout = 0s) const {
    std::vector<tool::smoke::NodeResult> nodes = files.collect(run, expected, wait_timeout);
    std::vector<std::string> lines;
    for (const tool::smoke::NodeResult& node : tool::smoke::judge_cluster(std::move(nodes), expected, {}).nodes) {
      lines.push_back(node.host + " " + (node.passed() ? "PASS" : node.findings[0].code));
    }
    return lines;
  }

  ScratchDirectory directory;
  tool::smoke::SmokeFiles files{directory.path()};
};

TEST_F(SmokeDirectory, AnotherRunsPassDoesNotSpeakForASilentNode) {
  ASSERT_TRUE(files.finish(node_named("b", {}, "old")).ok());
  ASSERT_TRUE(files.finish(node_named("a", {}, "new")).ok());
  ASSERT_TRUE(files.begin("c", "new").ok());
  directory.write("/smoke/d.json", "{");
  directory.write("/smoke/e.json", directory.read("/smoke/a.json"));
  EXPECT_THAT(
      verdicts({"new"}, {{}, {"a", "b", "c", "d", "e"}}),
      ElementsAre("a PASS", "b silent-node", "c unfinished-node", "d unreadable-result", "e unreadable-result"));
}

TEST_F(SmokeDirectory, OpenMpisIdDoesNotVouchForAnOldFile) {
  ASSERT_TRUE(files.finish(node_named("a", {}, "mpi-1")).ok());
  ASSERT_TRUE(files.finish(node_named("b", {}, "mpi-1")).ok());
  std::filesystem::last_write_time(files.path_of("smoke/b.json"), tool::smoke::FileTime::clock::now() - 1h);
  EXPECT_THAT(verdicts({"mpi-1"}, {{}, {"a", "b"}}), ElementsAre("a PASS", "b silent-node"));
}

TEST_F(SmokeDirectory, ANodeWhoseMarkerCannotBeReadIsWaitedFor) {
  directory.write("/smoke/a.running", "");
  const std::jthread node([&] {
    std::this_thread::sleep_for(100ms);
    EXPECT_TRUE(files.finish(node_named("a")).ok());
  });
  EXPECT_THAT(verdicts({"run"}, {{}, {"a"}}, 60s), ElementsAre("a PASS"));
}

TEST_F(SmokeDirectory, WithoutACommonIdAnOldFileIsToldByItsAge) {
  ASSERT_TRUE(files.finish(node_named("a", {}, "lone-1")).ok());
  ASSERT_TRUE(files.finish(node_named("b", {}, "lone-2")).ok());
  EXPECT_THAT(verdicts({}, {{}, {"a", "b"}}), ElementsAre("a PASS", "b PASS"));
  std::filesystem::last_write_time(files.path_of("smoke/b.json"), tool::smoke::FileTime::clock::now() - 1h);
  EXPECT_THAT(verdicts({}, {{}, {"a", "b"}}), ElementsAre("a PASS", "b silent-node"));
  EXPECT_THAT(verdicts({{}, "", {}, true}, {{}, {"a", "b"}}), ElementsAre("a PASS", "b PASS"));
}

}  // namespace
}  // namespace rw
