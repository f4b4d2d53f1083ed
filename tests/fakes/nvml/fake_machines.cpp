// The machines that FAKE_NVML can name.
#include <nvml.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "fakes/nvml/fake_nvml.hpp"

namespace fake_nvml {
namespace {

/// GPU-a0000000-..., GPU-a1000000-..., so that "GPU-a" is ambiguous and "GPU-a1" is not.
std::string long_uuid(unsigned gpu) { return "GPU-a" + std::to_string(gpu) + "000000-1111-2222-3333-444444444444"; }

Host pcie_only(unsigned gpus, const std::string& name) {
  Host host;
  host.gpus = gpus;
  host.uuid = long_uuid;
  host.name = [name](unsigned) { return name; };
  host.pcie_peer_access = [](unsigned a, unsigned b) { return a / 4 == b / 4; };
  return host;
}

/// The machine on which vLLM hung: bridges 0-1, 2-3, 4-7 and 5-6, and 12 of 18 lanes up on every card.
Host bridged() {
  static constexpr std::array kPartner = {1, 0, 3, 2, 7, 6, 5, 4};
  Host host = pcie_only(8, "NVIDIA H100 PCIe");
  host.nvlink = [](unsigned a, unsigned b) { return kPartner.at(a) == static_cast<int>(b); };
  host.lanes = 18;
  host.far_end = [](unsigned gpu, unsigned lane) { return lane % 3 == 0 ? kDown : kPartner.at(gpu); };
  return host;
}

/// Two fully linked fours, and a link from each GPU to its twin in the other. Of six lanes, two pairs are doubled.
Host dgx1() {
  Host host = pcie_only(8, "Tesla V100-SXM2-32GB");
  host.compute_capability = 70;
  host.nvlink = [](unsigned a, unsigned b) { return a / 4 == b / 4 || a % 4 == b % 4; };
  host.lanes = 6;
  host.far_end = [](unsigned gpu, unsigned lane) {
    return static_cast<int>(gpu ^ std::array{1U, 2U, 3U, 3U, 4U, 4U}.at(lane));
  };
  return host;
}

Host nvswitch(unsigned gpus) {
  Host host = pcie_only(gpus, "NVIDIA H100 80GB HBM3");
  host.nvlink = [](unsigned, unsigned) { return true; };
  host.lanes = 18;
  host.far_end = [](unsigned, unsigned) { return kSwitch; };
  return host;
}

Host gb10() {
  Host host = pcie_only(1, "NVIDIA GB10");
  host.compute_capability = 121;
  host.memory_result = NVML_ERROR_NOT_SUPPORTED;
  return host;
}

}  // namespace

Host machine(const std::string& name) {
  if (name == "bridged") return bridged();
  if (name == "dgx1") return dgx1();
  if (name == "nvswitch") return nvswitch(8);
  if (name == "pcie") return pcie_only(8, "NVIDIA L40S");
  if (name == "gb10") return gb10();

  Host host = nvswitch(4);
  if (name == "virtual") {
    host.far_end = [](unsigned, unsigned) { return kHiddenSwitch; };
  } else if (name == "lanes-down") {
    host.far_end = [](unsigned gpu, unsigned lane) { return gpu == 2 && lane < 4 ? kDown : kSwitch; };
  } else if (name == "no-fabric") {
    host.nvlink = [](unsigned, unsigned) { return false; };
  } else if (name == "mixed") {
    host.name = [](unsigned gpu) { return gpu == 0 ? "Small|<card>\x1b[2J" : "Big card"; };
  } else if (name == "mig") {
    host.partitioned = {1};
  } else if (name == "lost") {
    host.lost = {1};
  } else if (name == "lost-but-remembered") {
    host.lost_but_remembered = {1};
  } else if (name == "withheld") {
    host.withheld = {0};
  } else if (name == "failing-query") {
    host.p2p_result = NVML_ERROR_UNKNOWN;
  } else if (name == "no-module") {
    host.init_result = NVML_ERROR_DRIVER_NOT_LOADED;
  } else if (name == "hung") {
    host.init_never_returns = true;
  } else if (name == "hung-at-exit") {
    host.exit_never_returns = true;
  } else if (name == "hung-gpu") {
    host.never_answer = {2};
  } else if (name != "nvswitch-4") {
    std::fprintf(stderr, "the fake NVML has no machine '%s'\n", name.c_str());
    std::abort();
  }
  return host;
}

}  // namespace fake_nvml
