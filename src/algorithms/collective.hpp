#pragma once

#include <array>
#include <cstdint>

namespace rw::algorithms {

/// Every kind of call that ranks must match with each other.
enum class Collective : std::uint8_t {
  kAllReduce,
  kReduce,
  kBroadcast,
  kAllGather,
  kAllGatherV,
  kReduceScatter,
  kAllToAll,
  kAllToAllV,
  kGather,
  kScatter,
  kBarrier,
  kAlloc,
  kSplit,
  kRefused,  ///< A collective whose arguments were refused. It matches only another such.
  kSend,
  kRecv,
};

struct CollectiveTraits {
  const char* name;
  bool has_data;
  bool has_op;
  bool has_root;
};

inline constexpr std::array<CollectiveTraits, 16> kCollectives = {{
    {"all_reduce", true, true, false},
    {"reduce", true, true, true},
    {"broadcast", true, false, true},
    {"all_gather", true, false, false},
    {"all_gather_v", true, false, false},
    {"reduce_scatter", true, true, false},
    {"all_to_all", true, false, false},
    {"all_to_all_v", true, false, false},
    {"gather", true, false, true},
    {"scatter", true, false, true},
    {"barrier", false, false, false},
    {"alloc", false, false, false},
    {"split", false, false, false},
    {"refused", false, false, false},
    {"send", true, false, false},
    {"recv", true, false, false},
}};

constexpr const CollectiveTraits& traits_of(Collective collective) {
  return kCollectives[static_cast<std::size_t>(collective)];
}

constexpr bool is_point_to_point(Collective collective) {
  return collective == Collective::kSend || collective == Collective::kRecv;
}

}  // namespace rw::algorithms
