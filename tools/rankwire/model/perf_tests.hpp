// The performance tests. Validation, help, running and the reports all read this one table.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rankwire/model/timed_collective.hpp"

namespace rw::tool {

enum class Scope : std::uint8_t { kRank, kIntraNode, kInterNode, kJob, kRails };

struct PerfTest {
  std::string_view token;  ///< Its name in --tests and in JSON.
  Scope scope;
  std::string_view title;
  std::optional<TimedCollective> collective;
  bool quick;  ///< Part of --quick.
};

/// In the order of the reports.
inline constexpr std::array<PerfTest, 11> kPerfTests = {{
    {"gemm", Scope::kRank, "gemm", std::nullopt, true},
    {"intra-allreduce", Scope::kIntraNode, "allreduce", TimedCollective::kAllReduce, true},
    {"intra-alltoall", Scope::kIntraNode, "alltoall", TimedCollective::kAllToAll, false},
    {"inter-allreduce", Scope::kInterNode, "allreduce", TimedCollective::kAllReduce, true},
    {"inter-alltoall", Scope::kInterNode, "alltoall", TimedCollective::kAllToAll, false},
    {"inter-p2p", Scope::kInterNode, "P2P", TimedCollective::kSendRecv, false},
    {"inter-ring-p2p", Scope::kInterNode, "ring P2P", TimedCollective::kSendRecv, false},
    {"latency", Scope::kJob, "latency", TimedCollective::kAllReduce, false},
    {"allgather", Scope::kJob, "allgather", TimedCollective::kAllGather, false},
    {"reduce-scatter", Scope::kJob, "reduce-scatter", TimedCollective::kReduceScatter, false},
    {"link-scan", Scope::kRails, "link scan", std::nullopt, false},
}};

}  // namespace rw::tool
