// What can be timed: the collectives, with nccl-tests' conventions for sizes and bus bandwidth, and preflight's tests.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "algorithms/collective.hpp"
#include "util/status.hpp"

namespace rw::tool {

enum class TimedCollective : std::uint8_t {
  kAllReduce,
  kReduce,
  kBroadcast,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kGather,
  kScatter,
  kSendRecv
};

struct TimedTraits {
  std::string_view name;
  algorithms::Collective kind;
  bool reduces = algorithms::traits_of(kind).has_op;
  bool has_root = algorithms::traits_of(kind).has_root();
  bool in_per_rank = algorithms::traits_of(kind).in_per_rank;
  bool out_per_rank = algorithms::traits_of(kind).out_per_rank;
};

/// Indexed by TimedCollective.
inline constexpr std::array<TimedTraits, 9> kTimedCollectives = {{
    {"all-reduce", algorithms::Collective::kAllReduce},
    {"reduce", algorithms::Collective::kReduce},
    {"broadcast", algorithms::Collective::kBroadcast},
    {"all-gather", algorithms::Collective::kAllGather},
    {"reduce-scatter", algorithms::Collective::kReduceScatter},
    {"all-to-all", algorithms::Collective::kAllToAll},
    {"gather", algorithms::Collective::kGather},
    {"scatter", algorithms::Collective::kScatter},
    {"send-recv", algorithms::Collective::kSend},
}};

constexpr const TimedTraits& traits_of(TimedCollective collective) {
  return kTimedCollectives.at(static_cast<std::size_t>(collective));
}

/// A message's size is that of the larger buffer, which holds this many blocks.
constexpr std::size_t blocks_of(TimedCollective collective, int ranks) {
  return traits_of(collective).in_per_rank || traits_of(collective).out_per_rank ? ranks : 1;
}

/// Bytes over time, in 10^9 bytes a second.
constexpr double algorithm_gbs(std::uint64_t bytes, double time_us) {
  return time_us > 0 ? static_cast<double>(bytes) / time_us / 1e3 : 0;
}

/// The rate on the busiest link of an ideal algorithm, which unlike the above does not fall as ranks are added.
constexpr double bus_gbs(TimedCollective collective, int ranks, std::uint64_t bytes, double time_us) {
  const double others_share = (ranks - 1.0) / ranks;
  const double rate = algorithm_gbs(bytes, time_us);
  if (collective == TimedCollective::kAllReduce) return 2 * others_share * rate;
  return traits_of(collective).in_per_rank || traits_of(collective).out_per_rank ? others_share * rate : rate;
}

enum class Scope : std::uint8_t { kRank, kIntraNode, kInterNode, kJob, kRails };

struct PerfTest {
  std::string_view token;  ///< Its name in --tests and in JSON.
  Scope scope;
  std::string_view title;
  std::optional<TimedCollective> collective;
  bool quick;  ///< Part of --quick.

  /// Whether its groups are a sender and a receiver.
  bool is_one_way() const { return token == "inter-p2p"; }
  bool is_ring() const { return token == "inter-ring-p2p"; }
};

/// In the order of the reports. Validation, help, running and the reports all read this one table.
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

/// Who runs the calls on device memory.
enum class Backend : std::uint8_t { kRankwire, kNccl, kBoth };

inline Result<Backend> parse_backend(std::string_view text) {
  if (text == "rankwire") return Backend::kRankwire;
  if (text == "nccl") return Backend::kNccl;
  if (text == "both") return Backend::kBoth;
  return invalid_argument("--backend is '{}'; it must be one of rankwire, nccl, both", text);
}

}  // namespace rw::tool
