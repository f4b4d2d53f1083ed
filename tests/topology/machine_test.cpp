#include "topology/machine.hpp"

#include <gmock/gmock.h>

#include "rankwire/checks/checks.hpp"
#include "support/scratch_directory.hpp"
#include "topology/host_machine.hpp"

namespace rw {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

topology::Machine machine_with(int gpus) {
  topology::Machine machine;
  machine.gpus.resize(gpus);
  machine.lists_every_gpu = true;
  return machine;
}

void set_nvlink(topology::Machine& machine, int a, int b, bool linked) { machine.set_path(a, b, {{}, linked, {}, {}}); }

TEST(Machine, AnUnknownPairIsNeitherYesNorNoButOneNoSettlesIt) {
  topology::Machine machine = machine_with(3);
  set_nvlink(machine, 0, 1, true);
  set_nvlink(machine, 2, 1, true);
  EXPECT_EQ(machine.full_nvlink(), std::nullopt);
  EXPECT_EQ(topology::nominal_pair(machine, 0, 2).transport, topology::PairTransport::kUnknown);
  set_nvlink(machine, 0, 2, false);
  EXPECT_EQ(machine.full_nvlink(), false);
  EXPECT_THAT(machine.nvlink_islands(), ElementsAre(ElementsAre(0, 1, 2)));
}

TEST(Machine, AListThatMayBeCutShortIsNeverFullyLinked) {
  topology::Machine machine = machine_with(2);
  set_nvlink(machine, 0, 1, true);
  EXPECT_EQ(machine.full_nvlink(), true);
  machine.lists_every_gpu = false;
  EXPECT_EQ(machine.full_nvlink(), std::nullopt);
}

TEST(Machine, TheLargestLinkedSetNeedNotHoldTheFirstGpu) {
  topology::Machine machine = machine_with(5);
  for (const auto& [a, b] : {topology::GpuPair{0, 1}, {1, 2}, {1, 4}, {2, 4}, {3, 4}}) set_nvlink(machine, a, b, true);
  EXPECT_THAT(machine.largest_full_nvlink(machine.every_gpu()), ElementsAre(1, 2, 4));
  EXPECT_THAT(machine.largest_full_nvlink(std::vector{0, 3}), IsEmpty());
}

TEST(Machine, PcieRatesAreThoseOfTheStandard) {
  EXPECT_NEAR(*topology::pcie_rate_gbs(2, 4), 2.0, 1e-9);
  EXPECT_NEAR(*topology::pcie_rate_gbs(5, 16), 63.0, 0.1);
  EXPECT_EQ(topology::pcie_rate_gbs(0, 16), std::nullopt);
  EXPECT_EQ(topology::pcie_rate_gbs(4, 255), std::nullopt);
}

/// A copy of sysfs, with its links.
struct PciTree : testing::Test {
  std::string add_device(const std::string& chain, const char* numa_node) const {
    std::string directory = "/sys/devices/" + chain;
    tree.write(directory + "/numa_node", numa_node);
    tree.write(directory + "/local_cpulist", numa_node[0] == '1' ? "8-15\n" : "0-7\n");
    tree.link("/sys/bus/pci/devices" + chain.substr(chain.rfind('/')), tree.path() + directory);
    return directory;
  }

  void add_gpu(const std::string& chain, const char* numa_node = "0") const {
    const std::string directory = add_device(chain, numa_node);
    tree.write(directory + "/vendor", "0x10de");
    tree.write(directory + "/class", "0x030200");
    tree.write(directory + "/current_link_width", "1");
    tree.write(directory + "/max_link_width", "16");
    tree.link(directory + "/driver", "../nvidia");
  }

  /// With an interface, and with an RDMA port unless `state` is null.
  void add_nic(const std::string& chain, const char* numa_node, const std::string& number, const char* state) const {
    const std::string directory = add_device(chain, numa_node);
    tree.write(directory + "/net/eth" + number + "/mtu", "1500");
    tree.link("/sys/class/net/eth" + number, tree.path() + directory + "/net/eth" + number);
    if (state == nullptr) return;
    const std::string adapter = directory + "/infiniband/mlx5_" + number;
    tree.write(adapter + "/ports/1/state", state);
    tree.write(adapter + "/ports/1/link_layer", "Ethernet");
    tree.link("/sys/class/infiniband/mlx5_" + number, tree.path() + adapter);
  }

  topology::system::SystemRoot root() const { return topology::system::SystemRoot(tree.path()); }
  topology::HostFacts read() const { return topology::read_host(root()); }

  static std::vector<std::string> codes_of(const topology::HostFacts& host) {
    std::vector<std::string> codes;
    for (const tool::Finding& finding : tool::checks::inspect({{host}}, {tool::Section::kGpu}).findings)
      codes.push_back(finding.code);
    return codes;
  }

  static topology::gpus::NvmlGpu nvml_gpu(const char* bus_id) {
    return {"GPU-0", "A", bus_id, {}, false, {false}, {false}, {{}}};
  }

  ScratchDirectory tree;
};

TEST_F(PciTree, NamesWhatLiesBetweenAGpuAndEachNic) {
  const std::string root_port = "pci0000:00/0000:00:01.0";
  add_gpu(root_port + "/0000:01:00.0/0000:02:00.0/0000:03:00.0");
  add_nic(root_port + "/0000:01:00.0/0000:02:01.0/0000:04:00.0", "0", "0", "1: DOWN");
  add_nic(root_port + "/0000:01:00.0/0000:02:02.0/0000:05:00.0/0000:06:00.0/0000:07:00.0", "0", "1", "4: ACTIVE");
  add_nic("pci0000:00/0000:00:02.0/0000:08:00.0", "0", "2", "4: ACTIVE");
  add_nic("pci0000:40/0000:40:01.0/0000:41:00.0", "0", "3", "4: ACTIVE");
  add_nic("pci0000:80/0000:80:01.0/0000:81:00.0", "1", "4", "4: ACTIVE");
  add_nic("pci0000:c0/0000:c0:01.0/0000:c1:00.0", "-1", "5", "4: ACTIVE");
  add_nic(root_port + "/0000:01:00.0/0000:02:03.0/0000:09:00.0", "0", "6", nullptr);

  const topology::Machine machine = read().machine;
  std::vector<std::string> paths;
  for (int nic = 0; nic < std::ssize(machine.nics); ++nic) {
    const std::optional<topology::system::PciePath> path = machine.path(0, machine.nic_device(nic)).pcie;
    paths.push_back(machine.nics[nic].name + " " + (path ? topology::system::name_of(*path) : "?"));
  }
  EXPECT_THAT(paths, ElementsAre("mlx5_0 PIX", "mlx5_1 PXB", "mlx5_2 PHB", "mlx5_3 NODE", "mlx5_4 SYS", "mlx5_5 ?",
                                 "eth6 PIX"));
  EXPECT_THAT(machine.nearest_nics(0), ElementsAre(1));
  EXPECT_EQ(machine.nics.at(4).placement.numa_node, 1);
  EXPECT_EQ(machine.nics.at(4).placement.cpus, "8-15");
  EXPECT_EQ(machine.nics.at(4).bus_id, "0000:81:00.0");
}

TEST_F(PciTree, WithoutADriverTheGpusAreListedAndTheirLinksUnknown) {
  add_gpu("pci0000:00/0000:00:01.0/0000:01:00.0");
  add_gpu("pci0000:80/0000:80:01.0/0000:81:00.0", "1");
  topology::HostFacts host = read();
  topology::fill_machine(host, root(), {topology::gpus::DriverState::kUnavailable, "Driver/library version mismatch"});
  const topology::Machine& machine = host.machine;
  EXPECT_EQ(machine.path(0, 1).pcie, topology::system::PciePath::kSystem);
  EXPECT_EQ(machine.full_nvlink(), std::nullopt);
  EXPECT_THAT(codes_of(host), testing::Contains("no-nvml"));
}

TEST_F(PciTree, ALostGpuIsTheCardThatNvmlDoesNotAccountFor) {
  add_gpu("pci0000:00/0000:00:01.0/0000:01:00.0");
  add_gpu("pci0000:80/0000:80:01.0/0000:81:00.0", "1");
  topology::HostFacts host = read();
  topology::fill_machine(
      host, root(), {topology::gpus::DriverState::kAnswered, "", {"580", {nvml_gpu("0000:01:00.0")}, {"GPU 1: lost"}}});
  EXPECT_EQ(host.machine.gpus.at(1).state, topology::GpuState::kLost);
  EXPECT_EQ(host.machine.gpus.at(1).bus_id, "0000:81:00.0");
}

TEST_F(PciTree, TheWidthOfALinkThatCarriesNoDataIsNoFault) {
  add_gpu("pci000f:00/000f:00:00.0/000f:01:00.0");
  topology::HostFacts host = read();
  topology::gpus::NvmlSurvey nvml = {
      topology::gpus::DriverState::kAnswered, "", {"580", {nvml_gpu("000f:01:00.0")}, {}}};
  topology::fill_machine(host, root(), nvml);
  EXPECT_THAT(codes_of(host), ElementsAre("narrow-pcie"));
  nvml.facts.gpus[0].shares_host_memory = true;
  topology::fill_machine(host, root(), nvml);
  EXPECT_THAT(codes_of(host), IsEmpty());
}

}  // namespace
}  // namespace rw
