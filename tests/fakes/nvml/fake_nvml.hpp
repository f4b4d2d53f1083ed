// A stand-in for libnvidia-ml.so.1. A test that links it calls install(). A program that finds it on its library path
// gets the machine that FAKE_NVML names; fake_machines.cpp lists them.
#pragma once

#include <functional>
#include <set>
#include <string>

namespace fake_nvml {

using PairRule = std::function<bool(unsigned, unsigned)>;

/// GPU i sits on bus 0x1A + i of domain 0xF. Neighbours share a PCIe switch, and fours a NUMA node. Results are values
/// of nvmlReturn_t.
struct Host {
  unsigned gpus = 0;
  PairRule nvlink = [](unsigned, unsigned) { return false; };
  std::set<unsigned> lost = {};
  std::set<unsigned> partitioned = {};  ///< Each has two MIG instances, in GPU instances 1 and 2.
  unsigned p2p_result = 0;
  unsigned memory_result = 0;
  unsigned init_result = 0;

  std::function<std::string(unsigned)> uuid = [](unsigned gpu) { return "GPU-" + std::to_string(gpu); };
  std::function<std::string(unsigned)> name = [](unsigned) { return "Fake GPU"; };
  PairRule pcie_peer_access = [](unsigned, unsigned) { return true; };
  int compute_capability = 90;  ///< Below 90, the lanes' states and speeds are not fields.
  unsigned lanes = 0;
  /// Where a lane of a GPU leads: to that GPU, to kSwitch or kHiddenSwitch, or nowhere (kDown).
  std::function<int(unsigned gpu, unsigned lane)> far_end = {};
  std::set<unsigned> withheld = {};
  std::set<unsigned> lost_but_remembered = {};  ///< Their identity can still be read.
  std::set<unsigned> never_answer = {};
  bool init_never_returns = false;
  bool exit_never_returns = false;
  std::set<unsigned> sick = {};         ///< They are hot and in use, and their memory fails.
  unsigned long long cached_bytes = 0;  ///< Used on every GPU, and by no process.
  unsigned pcie_width = 16;             ///< The greatest is always 16.
  unsigned fabric_state = 0;
  unsigned fabric_result = 0;
  unsigned fabric_health = 0;
  bool has_fabric_health = true;  ///< Otherwise only the first version of the question is answered.
};

inline constexpr int kDown = -1;
inline constexpr int kSwitch = -2;
inline constexpr int kHiddenSwitch = -3;

/// Makes the library describe `host`, and need initialising again.
void install(Host host);

/// Aborts if there is no such machine.
Host machine(const std::string& name);

}  // namespace fake_nvml
