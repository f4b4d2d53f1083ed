#include "topology/pastes.hpp"

#include <sstream>

#include "support/scratch_directory.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

topology::Machine machine_in(const std::string& name) { return facts_in(sample(name)).machine; }

std::string names_of_nics(const topology::Machine& machine) {
  std::string names;
  for (const topology::MachineNic& nic : machine.nics) names += (names.empty() ? "" : " ") + nic.name;
  return names;
}

TEST(Matrix, GivesLinksPlacesAndNames) {
  const topology::Machine machine = machine_in("matrix/bridged.txt");
  EXPECT_THAT(machine.nvlink_pairs(), ElementsAre(topology::GpuPair(0, 2), topology::GpuPair(1, 3)));
  EXPECT_EQ(machine.full_nvlink(), false);
  EXPECT_EQ(machine.path(0, 2).nvlink_lanes, 12);
  EXPECT_EQ(machine.path(0, 1).pcie, topology::system::PciePath::kOneSwitch);
  EXPECT_EQ(machine.path(0, 1).peer_access, std::nullopt);
  EXPECT_EQ(machine.gpus[3].placement.cpus, "12-23,36-47");
  EXPECT_EQ(machine.gpus[3].placement.numa_node, 1);
  EXPECT_EQ(names_of_nics(machine), "mlx5_4 mlx5_10");
  EXPECT_THAT(machine.nearest_nics(3), ElementsAre(1));
}

TEST(Matrix, ReadsAnOldDriversWords) {
  const topology::Machine machine = machine_in("matrix/old-driver.txt");
  EXPECT_EQ(machine.path(0, 1).pcie, topology::system::PciePath::kSystem);
  EXPECT_EQ(names_of_nics(machine), "mlx4_0");
  EXPECT_EQ(machine.gpus[1].placement.numa_node, std::nullopt);
}

TEST(Matrix, SurvivesWhatTerminalsAndMarkdownDoToItsLayout) {
  const std::string text = sample("matrix/bridged.txt");
  const std::string glued =
      replaced(replaced(replaced(text, "NIC0\tNIC1\tCPU", "NIC0NIC1CPU"), "SYS\t0-", "SYS0-"), "SYS\tNODE", "SYSNODE");
  for (const std::string& mangled :
       {glued, replaced(text, "\n", " "), replaced(replaced(text, "\t", " | "), "_", "\\_"),
        replaced(replaced(text, "\tNIC1\t", "\nNIC1\t"), "\tPXB\tSYS\t0", "\nPXB\tSYS\t0")}) {
    EXPECT_EQ(tool::snapshot::write_snapshot(facts_in(mangled)), tool::snapshot::write_snapshot(facts_in(text)))
        << mangled;
  }
}

TEST(Matrix, AControlCharacterSeparatesWordsButDoesNotShowThatTheLastIsWhole) {
  const std::string text = sample("matrix/bridged.txt");
  for (const char control : {'\0', '\a', '\f', '\x1A', '\x7F'}) {
    for (const std::string word : {"NUMA Affinity", "NUMA ID", "NV12", "mlx5_4"}) {
      EXPECT_EQ(tool::snapshot::write_snapshot(facts_in(replaced(text, word, word + control))),
                tool::snapshot::write_snapshot(facts_in(text)))
          << "after " << word;
    }
    const std::string cut = "GPU0 GPU1\nGPU1 NV12 X\nGPU0 X NV1";
    EXPECT_EQ(facts_in(cut + control).machine.path(0, 1).nvlink_lanes, 12);
  }
}

TEST(Matrix, BlankAffinityIsUnknown) {
  const topology::Machine machine = facts_in("GPU0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X   3 N/A\n").machine;
  EXPECT_EQ(machine.gpus[0].placement.cpus, "");
  EXPECT_EQ(machine.full_nvlink(), false);
  const std::string two = "GPU0 GPU1 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X SYS 1 N/A\nGPU1 SYS X 0-7 0 N/A\n";
  EXPECT_EQ(facts_in(two).machine.gpus[0].placement.numa_node, 1);
}

TEST(Matrix, WordsThatWereCutAtTheRightAreNotBelieved) {
  const topology::Machine lanes = facts_in("GPU0 GPU1 GPU2\nGPU0 X NV1\nGPU1 NV12 X\nGPU2 NV12 NV1\n").machine;
  EXPECT_EQ(lanes.path(0, 1).nvlink_lanes, 12);
  EXPECT_EQ(lanes.path(1, 2).nvlink_lanes, std::nullopt);
  EXPECT_EQ(facts_in("GPU0 CPU Affinity\nGPU0 X 0-63,128-1\n").machine.gpus[0].placement.cpus, "");
}

TEST(Matrix, ThePcieOnlyFormSaysNothingOfNvlink) {
  EXPECT_EQ(facts_in("$ nvidia-smi topo -mp\n" + sample("matrix/old-driver.txt")).machine.full_nvlink(), std::nullopt);
}

TEST(Matrix, PeerAccessIsNotNvlink) {
  const std::string text = sample("matrix/peers.txt");
  const topology::Machine machine = facts_in(text).machine;
  EXPECT_EQ(machine.path(0, 1).peer_access, true);
  EXPECT_EQ(machine.path(0, 3).peer_access, false);
  EXPECT_EQ(machine.path(1, 2).peer_access, std::nullopt);
  EXPECT_EQ(machine.full_nvlink(), std::nullopt);
  EXPECT_EQ(facts_in(replaced(text, "-p2p w", "-p2p n")).machine.nvlink_pairs().size(), 3);
}

TEST(Matrix, ACommandThatMayBeAnotherTablesInventsNoNvlink) {
  const std::string table = "GPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n";
  EXPECT_EQ(facts_in("`nvidia-smi topo -p2p n` gives:\n" + table).machine.full_nvlink(), true);
  for (const char* above : {"nvidia-smi topo -p2p r\nnvidia-smi topo -p2p n\n", "topo -p2p n is all NS. Reads work:\n",
                            "topo -p2p n\nis all NS, but reads work:\n"}) {
    EXPECT_EQ(facts_in(above + table).machine.full_nvlink(), std::nullopt) << above;
  }
}

TEST(Matrix, ReadsMayDifferFromWritesButNotFromReads) {
  const std::string table = "topo -p2p r\nGPU0 GPU1\nGPU0 X OK\nGPU1 OK X\n";
  const std::string denied = replaced(table, "OK", "CNS");
  EXPECT_EQ(facts_in(table + replaced(denied, "p r", "p w")).machine.path(0, 1).peer_access, false);
  EXPECT_THAT(refusal(table + denied), HasSubstr("peer access between GPU 0 and GPU 1"));
}

TEST(Matrix, RocmHasXgmi) {
  const topology::Machine machine = machine_in("matrix/rocm.txt");
  EXPECT_THAT(machine.xgmi_pairs(), ElementsAre(topology::GpuPair(0, 2)));
  EXPECT_EQ(machine.path(0, 1).xgmi, false);
  EXPECT_EQ(machine.gpus[2].placement.numa_node, 3);
}

TEST(Matrix, MissingRowsAreNamedAndUnknown) {
  const tool::snapshot::Snapshot facts = facts_in("GPU0 GPU1 GPU2 CPU Affinity\nGPU0 X NV2 NV2 0-3\n");
  EXPECT_EQ(facts.machine.nvlink_pairs().size(), 2);
  EXPECT_EQ(facts.machine.full_nvlink(), std::nullopt);
  EXPECT_THAT(facts.origin.gaps, ElementsAre(HasSubstr("rows are missing: GPU1, GPU2")));
}

TEST(NcclXml, SwitchesJoinTheirGpus) {
  const topology::Machine machine = machine_in("nccl/switched.xml");
  EXPECT_EQ(machine.full_nvlink(), true);
  EXPECT_EQ(machine.gpus[0].bus_id, "0000:81:00.0");
  EXPECT_EQ(machine.gpus[0].switch_lanes, 10);
  EXPECT_EQ(machine.gpus[1].placement.cpus, "0-7,32");
  EXPECT_EQ(names_of_nics(machine), "mlx5_7 veth0");
  EXPECT_THAT(machine.nearest_nics(2), ElementsAre(0));
}

TEST(NcclXml, ALinkToItselfJoinsNothing) {
  const topology::Machine machine = machine_in("nccl/self-links.xml");
  EXPECT_THAT(machine.nvlink_pairs(), IsEmpty());
  EXPECT_EQ(machine.full_nvlink(), std::nullopt);
}

TEST(NcclXml, AJobsDumpRemembersTheMachinesNumbers) {
  const tool::snapshot::Snapshot facts = facts_in(sample("nccl/rccl-job.xml"));
  EXPECT_THAT(facts.machine.xgmi_pairs(), ElementsAre(topology::GpuPair(0, 2)));
  EXPECT_THAT(facts.origin.gpu_numbers, ElementsAre(4, 5, 6));
  EXPECT_FALSE(facts.machine.lists_every_gpu);
}

TEST(NcclXml, TheFunctionsOfACardKeepTheirNames) {
  const topology::Machine machine = facts_in(R"(<system><cpu numaid="0"><pci busid="0000:19:00.0" class="0x020000"><nic>
      <net name="mlx5_0" port="1"/><net name="mlx5_1" port="2"/></nic></pci></cpu></system>
      0000:19:00.1 mlx5_1 (MT4121) fw 16 port 1 (ACTIVE) ==> eth1 (Up)
      )")
                                        .machine;
  EXPECT_EQ(names_of_nics(machine), "mlx5_0 mlx5_1");
  EXPECT_EQ(machine.nics[1].bus_id, "0000:19:00.1");
}

TEST(NcclXml, DotsHideLinksAndDoNotDenyThem) {
  const std::string start = R"(<system><cpu numaid="0"><pci busid="1" class="0x03"><gpu dev="0"></gpu></pci>
      <pci busid="2" class="0x03"><gpu dev="1"></gpu></pci><pci busid="3" class="0x03"><gpu dev="2"/></pci>)";
  EXPECT_EQ(facts_in(start + "</cpu></system>").machine.path(0, 1).nvlink, false);
  const tool::snapshot::Snapshot elided = facts_in(replaced(start, "></gpu>", ">...</gpu>") + "</cpu></system>");
  EXPECT_EQ(elided.machine.path(0, 1).nvlink, std::nullopt);
  EXPECT_THAT(elided.origin.gaps, ElementsAre(HasSubstr("leaves something out")));
  EXPECT_THAT(facts_in(start + "\n...\n</system>").origin.gaps, ElementsAre(HasSubstr("breaks off")));
}

TEST(NcclXml, GuessedNumbersAreFlaggedAndMatchNothing) {
  const std::string cut = R"(<system><cpu numaid="1"><pci busid="0000:81:00.0" class="0x030200"/>)";
  EXPECT_THAT(facts_in(cut).origin.gaps, Contains(HasSubstr("may not be the machine's")));
  EXPECT_THAT(refusal(sample("matrix/bridged.txt") + cut), HasSubstr("cannot be matched"));
}

TEST(HwlocXml, CountsEachGpuOnceAndNoLinkThroughACpu) {
  const topology::Machine machine = machine_in("hwloc/version3.xml");
  EXPECT_EQ(machine.gpus.size(), 3);
  EXPECT_THAT(machine.nvlink_pairs(), ElementsAre(topology::GpuPair(0, 2)));
  EXPECT_EQ(machine.path(0, 1).nvlink, false);
  EXPECT_EQ(machine.path(0, machine.nic_device(0)).pcie, topology::system::PciePath::kHostBridge);
}

TEST(HwlocXml, NoMatrixOfLinksIsUnknown) {
  const topology::Machine machine = machine_in("hwloc/version2-no-links.xml");
  EXPECT_EQ(machine.full_nvlink(), std::nullopt);
  EXPECT_EQ(names_of_nics(machine), "mlx5_0");
}

TEST(PortTables, TheRightGidIsRoceV2WithIpv4) {
  const std::string text = sample("ports/show_gids.txt");
  const auto index = [](const std::string& table, int port) {
    const std::optional<topology::net::GidSlot> slot =
        topology::net::choose_gid(facts_in(table).gid_tables.at(port), false).slot;
    return slot ? slot->index : -1;
  };
  EXPECT_EQ(index(text, 0), 1);  // mlx5_10, which has only link-local entries
  EXPECT_EQ(index(text, 1), 5);
  EXPECT_EQ(index(replaced(text, "v2", "v1"), 1), 4);
  EXPECT_EQ(topology::net::choose_gid({"cut", {{1, "fe80::1", true}, {3, "192.0.2.1"}}, true}, false).slot.has_value(),
            false);
  EXPECT_EQ(index(text.substr(0, text.find("mlx5_4\t1\t5")), 0), -1);
}

TEST(PortTables, AnInfinibandPortIsUpWithoutItsInterface) {
  const topology::Machine machine = machine_in("ports/ibdev2netdev-v.txt");
  EXPECT_EQ(names_of_nics(machine), "mlx4_0 mlx4_0:2");
  EXPECT_EQ(machine.nics[0].up, true);
  EXPECT_EQ(machine.nics[1].up, false);
}

TEST(PortTables, ListsOfStatesGiveEachPort) {
  const topology::Machine machine = machine_in("ports/ibstat.txt");
  EXPECT_EQ(names_of_nics(machine), "mlx5_2 mlx4_0 mlx4_0:2");
  const auto values = [](const topology::MachineNic& nic) { return std::tuple(nic.up, nic.rate_gbps, nic.kind); };
  EXPECT_EQ(values(machine.nics[0]), std::tuple(true, 400, "InfiniBand"));
  EXPECT_EQ(values(machine.nics[1]), std::tuple(false, 56, "InfiniBand"));
  EXPECT_EQ(values(machine.nics[2]), std::tuple(true, 40, "RoCE"));
  const std::string devinfo = "hca_id: mlx5_3\n port: 1\n state: PORT_DOWN (1)\n link_layer: Ethernet";
  EXPECT_EQ(values(facts_in(devinfo).machine.nics.at(0)), std::tuple(false, std::optional<double>(), "RoCE"));
  const std::string status =
      "Infiniband device 'mlx5_3' port 1 status:\n state: 4: ACTIVE\n rate: 200 Gb/sec (4X HDR)\n";
  EXPECT_EQ(values(facts_in(status).machine.nics.at(0)), std::tuple(true, 200, ""));
  EXPECT_THAT(refusal(status + devinfo), HasSubstr("the state of mlx5_3"));
  EXPECT_THAT(facts_in("CA 'mlx5_3'\nPort 1:\nState: Act").origin.gaps, ElementsAre(HasSubstr("mlx5_3 has no state")));
}

TEST(Matrix, DrivesAreNoNics) {
  const topology::Machine machine = facts_in(
                                        "GPU0 NVMe0 mlx5_0 CPU Affinity\nGPU0 X PIX SYS 0-7\n"
                                        "NVMe0 PIX X SYS\nmlx5_0 SYS SYS X\n")
                                        .machine;
  EXPECT_EQ(names_of_nics(machine), "mlx5_0");
  EXPECT_EQ(machine.path(0, machine.nic_device(0)).pcie, topology::system::PciePath::kSystem);
}

TEST(Matrix, AmdsToolsNeedNotShowEveryTable) {
  const topology::Machine machine = machine_in("matrix/amd-smi.txt");
  EXPECT_THAT(machine.xgmi_pairs(), ElementsAre(topology::GpuPair(0, 1)));
  EXPECT_EQ(machine.path(0, 2).peer_access, false);
  EXPECT_EQ(machine.path(1, 2).peer_access, true);
  const tool::snapshot::Snapshot nodes = facts_in(
      "GPU[0] : (Topology) Numa Node: 0\nGPU[0] : (Topology) Numa Affinity: 0\nGPU[1] : (Topology) Numa Node: 3\n");
  EXPECT_EQ(nodes.machine.gpus.at(1).placement.numa_node, 3);
  EXPECT_THAT(nodes.origin.gaps, ElementsAre(HasSubstr("link types is missing")));
}

TEST(LaneList, AListThatWasCutHasNoLanesDown) {
  const std::string first = "GPU 0: NVIDIA H200 (UUID: GPU-a)\n Link 0: 26.562 GB/s\n Link 1: 26.562 GB/s\n";
  const std::string cut = first + "GPU 1: NVIDIA H200 (UUID: GPU-b)\n Link 0: 26.562 GB/s\n";
  EXPECT_EQ(facts_in(cut).machine.gpus.at(1).nvlink_lanes, std::nullopt);
  const topology::MachineGpu gpu = facts_in(cut + " Link 1: <inactive>\n").machine.gpus.at(1);
  EXPECT_EQ(std::tuple(gpu.name, gpu.uuid, gpu.nvlink_lanes), std::tuple("NVIDIA H200", "GPU-b", 1));
  EXPECT_THAT(gpu.lanes_down, ElementsAre(1));
  EXPECT_THAT(refusal("GPU 0: NVIDIA H200 (UUID: GPU-a)\n"), HasSubstr("holds no topology"));
}

TEST(Paste, MayBeInAStringOrBehindTheNameOfAServiceOrAHost) {
  for (const char* name : {"matrix/bridged.txt", "matrix/amd-smi.txt", "nccl/switched.xml", "ports/ibstat.txt"}) {
    const std::string text = sample(name);
    const auto behind = [&](const std::string& lead) { return replaced("\n" + text, "\n", "\n" + lead); };
    const std::string escaped = replaced(replaced(replaced(text, "\"", "\\\""), "\t", "\\t"), "\n", "\\n");
    for (const std::string& wrapped : {behind("web-1  | "), behind("gpu7.lab: "), behind("[pod/job-0/main] "),
                                       fmt::format(R"({{"out": "{}"}})", escaped)}) {
      EXPECT_EQ(tool::snapshot::write_snapshot(facts_in(wrapped)), tool::snapshot::write_snapshot(facts_in(text)))
          << wrapped;
    }
  }
  EXPECT_THAT(refusal("  GPU 0/0  GPU 1/0\nGPU 0/0  S  NODE\n"), HasSubstr("xpu-smi"));
}

TEST(Paste, SeveralFormatsMakeOneMachine) {
  std::vector<tool::files::InputFile> files;
  std::string joined;
  for (const char* name : {"matrix/peers.txt", "matrix/bridged.txt", "ports/ibdev2netdev.txt", "ports/show_gids.txt"}) {
    joined += files.emplace_back(tool::files::InputFile{name, sample(name)}).bytes;
  }
  const tool::snapshot::Snapshot facts = facts_in(joined);
  EXPECT_EQ(names_of_nics(facts.machine), "mlx5_4 mlx5_10");
  EXPECT_EQ(facts.machine.path(0, 1).peer_access, true);
  EXPECT_EQ(facts.machine.path(0, 1).nvlink, false);
  EXPECT_THAT(facts.machine.nearest_nics(3), ElementsAre(0));  // The nearer one is down.
  EXPECT_EQ(tool::snapshot::write_snapshot(*tool::paste::read_pastes(files)), tool::snapshot::write_snapshot(facts));
}

TEST(Paste, TheLinesOfRanksMayBeMixed) {
  const tool::snapshot::Snapshot facts =
      facts_in("0: GPU0 GPU1\n1: GPU0 GPU1\n1: GPU0 X NV2\n0: GPU0 X NV2\n0: GPU1 NV2 X\n1: GPU1 NV2 X\n");
  EXPECT_EQ(facts.machine.full_nvlink(), true);
  EXPECT_THAT(facts.origin.gaps, IsEmpty());

  for (const char* name : {"nccl/switched.xml", "matrix/bridged.txt"}) {
    std::string mixed;
    std::istringstream lines(sample(name));
    for (std::string line; std::getline(lines, line);)
      mixed += fmt::format("0: {0}\n[default1]:{0}\n[1,2]<stdout>:{0}\n", line);
    EXPECT_EQ(tool::snapshot::write_snapshot(facts_in(mixed)), tool::snapshot::write_snapshot(facts_in(sample(name))));
  }
}

TEST(Paste, AnInvalidByteIsRefusedOnlyInsideASnapshot) {
  const std::string snapshot = sample("snapshot/version1.json");
  EXPECT_EQ(refusal("caf\xE9\n" + snapshot), "");
  EXPECT_THAT(refusal(replaced(snapshot, "\"format\"", "\"caf\xE9\": 0, \"format\"")),
              HasSubstr("paste is not valid UTF-8 on line"));
}

TEST(Paste, ManglingChangesNothingAndCuttingInventsNothing) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(SAMPLE_DIRECTORY)) {
    if (entry.is_directory() || entry.path().extension() == ".json") continue;
    SCOPED_TRACE(entry.path().string());
    expect_same_when_mangled(contents_of(entry.path()));
    expect_honest_when_cut(contents_of(entry.path()), 1);
  }
}

TEST(Paste, ARefusalNamesTheCauseAndTheLine) {
  const std::string matrix = sample("matrix/bridged.txt");
  const std::string xml = sample("nccl/switched.xml");
  EXPECT_EQ(refusal(" \n"), "paste holds no topology: it is empty");
  EXPECT_THAT(refusal("\nGPU0 is slow, and so is GPU1.\n"), HasSubstr("holds no topology from line 2"));
  EXPECT_EQ(refusal(replaced(matrix, "GPU2\tNV12", "GPU2\tSYS")),
            "paste, line 4: GPU2 to GPU0 is SYS, but on line 2 GPU0 to GPU2 is NV12");
  EXPECT_THAT(refusal(replaced(matrix, "GPU1\tPIX\t", "GPU1\t")),
              AllOf(HasSubstr("line 3"), HasSubstr("a cell was lost")));
  EXPECT_THAT(refusal(matrix + sample("matrix/old-driver.txt")),
              AllOf(HasSubstr("line 19"), HasSubstr("number of GPUs")));
  EXPECT_THAT(refusal(matrix + replaced(matrix, "NV4", "SYS")), HasSubstr("the link between GPU 1 and GPU 3"));
  EXPECT_THAT(refusal(replaced(xml, "0000:12:", "0000:11:")), HasSubstr("line 11: two GPUs are at"));
  EXPECT_THAT(refusal(replaced(xml, "</nic>", "</pci>")), HasSubstr("line 18: the XML is malformed"));
  EXPECT_THAT(refusal(replaced(sample("hwloc/version3.xml"), "25000 0 1000000 <", "<")), HasSubstr("13 values for 4"));
}

TEST(Paste, LimitsAreEnforced) {
  const auto nested = [](int depth) {
    std::string text = "<system><cpu>";
    for (int level = 2; level < depth; ++level) text += "<pci>";
    return text;
  };
  EXPECT_THAT(facts_in(nested(256)).origin.gaps, Contains(HasSubstr("breaks off")));
  EXPECT_EQ(refusal(nested(257)), "paste, line 1: the XML is nested more than 256 deep");

  const ScratchDirectory directory;
  directory.write("/large", "");
  std::filesystem::resize_file(directory.path() + "/large", tool::files::kMaxInputBytes + 1);
  EXPECT_THAT(tool::files::load_input(directory.path() + "/large").status().message(), HasSubstr("larger than 64 MiB"));
}

}  // namespace
}  // namespace rw::test
