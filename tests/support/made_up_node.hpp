// Directory trees that stand for a node's /sys and /proc.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "support/scratch_directory.hpp"
#include "topology/host.hpp"

namespace rw {

struct MadeUpNode : ScratchDirectory {
  explicit MadeUpNode(const std::string& name = "a") {
    write("/proc/sys/kernel/hostname", name);
    write("/proc/sys/kernel/osrelease", "6.8.0");
    write("/proc/self/limits", "Max locked memory  unlimited  unlimited  bytes\n");
    link("/proc/self/ns/pid", "pid:[4026531836]");
    write("/sys/class/net/lo/mtu", "65536");
  }

  topology::system::SystemRoot root() const { return topology::system::SystemRoot(path()); }
  topology::HostFacts facts() const { return topology::read_host(root()); }

  static std::string pci(const std::string& bus_id) { return "/sys/bus/pci/devices/" + bus_id; }
  static std::string kfd(int gpu) { return fmt::format("/sys/class/kfd/kfd/topology/nodes/{}", gpu + 8); }
  static std::string rdma(const std::string& device) { return "/sys/class/infiniband/" + device + "/ports/1"; }

  /// A device on PCIe switch number `n`, as the root port, the switch's two ports and the device itself.
  static std::vector<std::string> on_switch(int n, int slot) {
    return {fmt::format("0000:{:x}0:01.0", n + 1), fmt::format("0000:{:x}1:00.0", n + 1),
            fmt::format("0000:{:x}2:0{}.0", n + 1, slot), fmt::format("0000:{:x}{:x}:00.0", n + 1, 3 + slot)};
  }

  /// GPU i hangs from switch i, and from NUMA node i / 2.
  static std::string gpu(int index) { return pci(on_switch(index, 0).back()); }

  /// Gives the device's directory.
  std::string add_pci(const std::vector<std::string>& chain, int numa_node) const {
    std::string directory = "/sys/devices/pci" + chain.front().substr(0, 7);
    for (const std::string& bus_id : chain) {
      directory += "/" + bus_id;
      if (std::filesystem::exists(path() + directory)) continue;
      write(directory + "/config", std::string(4096, '\0'));
      write(directory + "/numa_node", std::to_string(numa_node));
      link(pci(bus_id), path() + directory);
    }
    return directory;
  }

  /// Healthy MI300Xs, all joined by XGMI unless `has_xgmi` is false.
  void add_amd_gpus(int count, bool has_xgmi = true) const {
    write("/sys/class/kfd/kfd/topology/nodes/0/properties", "cpu_cores_count 96\nvendor_id 0\n");
    write("/sys/class/kfd/kfd/topology/nodes/0/gpu_id", "0");
    write("/sys/class/kfd/kfd/proc/1/pasid", "1");
    write("/sys/module/amdgpu/version", "6.10.5");
    for (int index = 0; index < count; ++index) {
      add_amd_card(index);
      write(kfd(index) + "/gpu_id", std::to_string(100 + index));
      write(kfd(index) + "/properties",
            fmt::format("gfx_target_version 90402\nvendor_id 4098\nlocation_id {}\ndomain 0\nunique_id {}\n",
                        (0x13 + 0x10 * index) << 8, 0xAB00 + index));
      write(kfd(index) + "/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 206141652992\n");
      write(kfd(index) + "/io_links/99/properties", "type 2\nnode_to 0\nmax_bandwidth 64000\n");
      for (int peer = 0; peer < count && has_xgmi; ++peer) {
        if (peer == index) continue;
        write(fmt::format("{}/io_links/{}/properties", kfd(index), peer),
              fmt::format("type 11\nnode_to {}\nweight 15\nmax_bandwidth 64000\n", peer + 8));
      }
    }
  }

  /// An active RoCE port beside GPU `near`, with RoCE v1 and v2 GIDs: link-local at 0 and 1, and IPv4 at 2 and 3.
  void add_roce_port(const std::string& device, int near, int slot = 1) const {
    const std::string directory = add_pci(on_switch(near, slot), near / 2) + "/infiniband/" + device;
    write(directory + "/fw_ver", "28.39.1002");
    write(directory + "/board_id", "MT_0000000838");
    link("/sys/class/infiniband/" + device, path() + directory);
    set_port(device, "4: ACTIVE", "5: LinkUp");
    write(rdma(device) + "/link_layer", "Ethernet");
    write(rdma(device) + "/rate", "400 Gb/sec (4X NDR)");
    for (int index = 0; index < 5; ++index) {
      write(fmt::format("{}/gids/{}", rdma(device), index), index < 2   ? "fe80:0000:0000:0000:0000:0000:0000:0001"
                                                            : index < 4 ? "0000:0000:0000:0000:0000:ffff:c000:0201"
                                                                        : "0000:0000:0000:0000:0000:0000:0000:0000");
      write(fmt::format("{}/gid_attrs/types/{}", rdma(device), index), index % 2 == 0 ? "IB/RoCE v1" : "RoCE v2");
    }
  }

  void set_port(const std::string& device, const char* state, const char* physical_state) const {
    write(rdma(device) + "/state", state);
    write(rdma(device) + "/phys_state", physical_state);
  }

 private:
  void add_amd_card(int index) const {
    add_pci(on_switch(index, 0), index / 2);
    link(gpu(index) + "/driver", "../amdgpu");
    for (const auto& [file, text] : {std::pair{"vendor", "0x1002"},
                                     {"class", "0x120000"},
                                     {"product_name", "AMD Instinct MI300X OAM"},
                                     {"current_link_width", "16"},
                                     {"max_link_width", "16"},
                                     {"current_link_speed", "32.0 GT/s PCIe"},
                                     {"max_link_speed", "32.0 GT/s PCIe"},
                                     {"mem_info_vram_total", "206141652992"},
                                     {"mem_info_vram_used", "297766912"},
                                     {"gpu_busy_percent", "0"},
                                     {"ras/umc_err_count", "ue: 0\nce: 2\nde: 0\n"},
                                     {"ras/gfx_err_count", "ue: 0\nce: 1\n"},
                                     {"ras/gpu_vram_bad_pages", ""},
                                     {"hwmon/hwmon3/temp2_input", "45000"},
                                     {"hwmon/hwmon3/temp2_crit", "100000"},
                                     {"hwmon/hwmon3/power1_input", "131000000"}}) {
      write(gpu(index) + "/" + file, text);
    }
  }
};

}  // namespace rw
