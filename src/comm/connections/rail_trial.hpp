// Times one direction of one rail, apart from any collective.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "monitor/monitor.hpp"
#include "plan/plan.hpp"

namespace rw::comm::connections {

/// One rank's part in a round of trials.
struct RailOrder {
  std::uint64_t serial = 0;           ///< The same on all ranks, and new for each round.
  std::optional<plan::Hop> hop = {};  ///< Its `from` sends. Empty for a rank that sits the round out.
};

/// What one end saw. Only the receiver has a rate.
struct RailOutcome {
  std::uint64_t bytes = 0;
  double seconds = 0;
  std::uint64_t wrong = 0;  ///< Bytes, also of those before and after the timed ones.
  double busy_share = 0;    ///< How much of the time this end was not waiting for the rail.
  std::string fault = {};

  void fields(auto& archive) { archive(bytes, seconds, wrong, busy_share, fault); }
};

/// On RDMA, so many blocks of so many bytes are in flight: 60 µs of a rail at 400 Gb/s.
inline constexpr std::size_t kRailTrialBlocks = 12;
inline constexpr std::size_t kRailTrialBlockBytes = 256 * 1024;
inline constexpr std::size_t kRailTrialArenaBytes = (kRailTrialBlocks + 1) * kRailTrialBlockBytes;

struct JobContext;
class PendingConnections;

/// Connects the hop on `pending`, which both ends must have opened, and streams checked bytes over it for about a tenth
/// of a second. It ends early if `monitor` has a failure.
RailOutcome run_rail_trial(const JobContext& job, const std::shared_ptr<PendingConnections>& pending,
                           const monitor::Monitor& monitor, const plan::Hop& hop);

}  // namespace rw::comm::connections
