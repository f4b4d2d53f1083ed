#include "topology/host.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include "support/scratch_directory.hpp"
#include "util/archive.hpp"
#include "util/memory.hpp"

namespace rw {
namespace {

struct Host : testing::Test {
  topology::HostFacts read() const { return topology::read_host(topology::system::SystemRoot(tree.path())); }

  void add_pci(const std::string& bus_id, const char* vendor, const char* device_class) const {
    tree.write("/sys/bus/pci/devices/" + bus_id + "/vendor", vendor);
    tree.write("/sys/bus/pci/devices/" + bus_id + "/class", device_class);
  }

  ScratchDirectory tree;
};

TEST_F(Host, WhatCannotBeReadIsUnknownAndNotZero) {
  const topology::HostFacts host = read();
  EXPECT_FALSE(host.cpu);
  EXPECT_FALSE(host.machine.cards);
  EXPECT_FALSE(host.memory.total_bytes);
  EXPECT_FALSE(host.limits.locked_bytes);
}

TEST_F(Host, TakesTheTightestLimitOfTheCgroupsAbove) {
  tree.write("/proc/self/cgroup", "0::/job/step\n");
  tree.write("/sys/fs/cgroup/job/cpu.max", "150000 100000\n");
  tree.write("/sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  tree.write("/sys/fs/cgroup/job/memory.max", "8192\n");
  tree.write("/sys/fs/cgroup/job/step/memory.max", "4096\n");
  tree.write("/proc/meminfo", "MemTotal:  100 kB\nMemAvailable:  50 kB\n");
  EXPECT_EQ(read().limits.cpu_quota, 1.5);
  EXPECT_EQ(read().memory.total_bytes, 102400);
  EXPECT_EQ(read().usable_bytes(), 4096);
}

TEST_F(Host, ReadsCgroupV1AndTheProcessLimits) {
  tree.write("/proc/self/cgroup", "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n");
  tree.write("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  tree.write("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  tree.write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  tree.write("/proc/self/status", "Cpus_allowed:\t107\nCpus_allowed_list:\t0-2,8\n");
  tree.write("/proc/self/limits",
             "Max open files  1024  4096  files\nMax locked memory  unlimited  unlimited  bytes\n");
  const topology::system::Limits limits = read().limits;
  EXPECT_EQ(limits.cpu_quota, 2);
  EXPECT_EQ(limits.memory_bytes, topology::system::kUnlimited);
  EXPECT_THAT(limits.allowed_cpus, testing::ElementsAre(0, 1, 2, 8));
  EXPECT_EQ(limits.open_files, 1024);
  EXPECT_EQ(limits.locked_bytes, topology::system::kUnlimited);
}

TEST_F(Host, AManagementChipOrASwitchIsNoGpu) {
  add_pci("0000:03:00.0", "0x1a03\n", "0x030000\n");
  add_pci("0000:05:00.0", "0x10de\n", "0x068000\n");
  add_pci("0000:17:00.0", "0x10de\n", "0x030200\n");
  tree.link("/sys/bus/pci/devices/0000:17:00.0/driver", "../../drivers/nvidia");
  tree.write("/sys/bus/pci/devices/0000:17:00.0/numa_node", "-1\n");
  tree.write("/proc/driver/nvidia/gpus/0000:17:00.0/information", "Model: \t\t NVIDIA H100\nIRQ: 1\n");
  const std::vector<topology::system::PciGpu> gpus = *read().machine.cards;
  ASSERT_EQ(gpus.size(), 1);
  EXPECT_EQ(gpus[0].model, "NVIDIA H100");
  EXPECT_EQ(gpus[0].driver, "nvidia");
  EXPECT_FALSE(gpus[0].numa_node);
}

TEST_F(Host, OnlyARealInterfaceHasANominalSpeed) {
  for (const std::string name : {"eth0", "veth1"}) {
    tree.write("/sys/class/net/" + name + "/mtu", "9000\n");
    tree.write("/sys/class/net/" + name + "/speed", "10000\n");
  }
  tree.link("/sys/class/net/eth0/device/driver", "../mlx5_core");
  tree.write("/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  tree.write("/sys/class/infiniband/mlx5_0/ports/1/rate", "2.5 Gb/sec (1X SDR)\n");
  const topology::net::NetworkFacts network = read().machine.network;
  ASSERT_EQ(network.interfaces.size(), 2);
  EXPECT_EQ(network.interfaces[0].speed_mbps, 10000);
  EXPECT_FALSE(network.interfaces[1].speed_mbps);
  EXPECT_TRUE(network.rdma_ports.at(0).active());
  EXPECT_EQ(network.rdma_ports.at(0).rate_gbps, 2.5);
}

TEST_F(Host, ALibraryWithNoVersionInItsNameHasItInside) {
  tree.write("/wheel/libnccl.so.2",
             std::string(300'000, 'x') + "NCCL version %s" + '\0' + "NCCL version 2.28.9+cuda13.0");
  EXPECT_EQ(topology::system::read_software(topology::system::SystemRoot(tree.path()), "/wheel").nccl, "2.28.9");
}

TEST(SharedFile, OverTheLimitOnFilesIsAnErrorAndNoSignal) {
  rlimit before{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small = {4096, before.rlim_max};
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &small), 0);
  const Status status = create_shared_file("test", 8192).status();
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &before), 0);
  EXPECT_THAT(status.message(), testing::HasSubstr("(ulimit -f) is 4096 bytes"));
}

TEST(LiveHost, HasCpusAndLoopbackAndSurvivesTheWire) {
  const topology::HostFacts host = topology::read_host();
  ASSERT_TRUE(host.cpu);
  EXPECT_GE(host.cpu->threads, 1);
  EXPECT_EQ(topology::net::live_addresses().at("lo").front().ip, "127.0.0.1");
  EXPECT_EQ(topology::net::live_addresses().at("lo").front().prefix_length, 8);
  const std::optional<topology::HostFacts> copy = decode<topology::HostFacts>(encode(host));
  ASSERT_TRUE(copy);
  EXPECT_EQ(copy->memory.total_bytes, host.memory.total_bytes);
  EXPECT_EQ(encode(*copy), encode(host));
}

}  // namespace
}  // namespace rw
