// What the wiring offers two GPUs. A job uses it only once the pair test has proven it.
#pragma once

#include <cstdint>
#include <optional>

#include "topology/machine.hpp"

namespace rw::topology {

enum class PairTransport : std::uint8_t { kUnknown, kNvlink, kXgmi, kPciePeer, kHostStaged };

const char* name_of(PairTransport transport);

struct NominalPair {
  PairTransport transport = PairTransport::kUnknown;
  std::optional<double> bandwidth_gbs = {};  ///< The signalling rate in one direction, which no copy reaches.
  std::optional<double> latency_us = {};     ///< Typical of the kind of transport.
};

NominalPair nominal_pair(const Machine& machine, int a, int b);

/// In one direction, after line coding. Empty for a generation or a width that does not exist.
std::optional<double> pcie_rate_gbs(unsigned generation, unsigned width);

}  // namespace rw::topology
