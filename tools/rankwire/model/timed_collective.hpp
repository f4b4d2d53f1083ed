// The collectives that can be timed, with nccl-tests' conventions for sizes and bus bandwidth.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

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
  bool reduces;
  bool has_root;
  bool in_per_rank;  ///< The input holds one block for each rank, not just one.
  bool out_per_rank;
};

/// Indexed by TimedCollective.
inline constexpr std::array<TimedTraits, 9> kTimedCollectives = {{
    {"all-reduce", true, false, false, false},
    {"reduce", true, true, false, false},
    {"broadcast", false, true, false, false},
    {"all-gather", false, false, false, true},
    {"reduce-scatter", true, false, true, false},
    {"all-to-all", false, false, true, true},
    {"gather", false, true, false, true},
    {"scatter", false, true, true, false},
    {"send-recv", false, false, false, false},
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

}  // namespace rw::tool
