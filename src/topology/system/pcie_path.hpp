#pragma once

#include <array>
#include <cstdint>

namespace rw::topology::system {

/// The highest thing that PCIe traffic between two devices must cross, nearest first.
enum class PciePath : std::uint8_t { kOneSwitch, kSwitches, kHostBridge, kNumaNode, kSystem };

/// As `nvidia-smi topo` and NCCL spell it.
inline const char* name_of(PciePath path) {
  return std::array{"PIX", "PXB", "PHB", "NODE", "SYS"}.at(static_cast<int>(path));
}

}  // namespace rw::topology::system
