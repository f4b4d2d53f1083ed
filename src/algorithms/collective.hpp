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
  kStartGpus,
  kRefused,  ///< A collective whose arguments were refused. It matches only another such.
  kSend,
  kRecv,
};

/// Which ranks have an input, and which an output.
enum class Flow : std::uint8_t { kAmongAll, kToRoot, kFromRoot, kOnlyOut, kOnlyIn };

struct CollectiveTraits {
  const char* name;
  bool has_data = false;
  bool has_op = false;
  Flow flow = Flow::kAmongAll;
  bool in_per_rank = false;  ///< The input holds one block for each rank, not just one.
  bool out_per_rank = false;

  constexpr bool has_root() const { return flow == Flow::kToRoot || flow == Flow::kFromRoot; }
  constexpr bool sends(int rank, int root) const {
    return flow == Flow::kFromRoot ? rank == root : flow != Flow::kOnlyIn;
  }
  constexpr bool receives(int rank, int root) const {
    return flow == Flow::kToRoot ? rank == root : flow != Flow::kOnlyOut;
  }
};

inline constexpr std::array<CollectiveTraits, 17> kCollectives = {{
    {"all_reduce", true, true},
    {"reduce", true, true, Flow::kToRoot},
    {"broadcast", true, false, Flow::kFromRoot},
    {"all_gather", true, false, Flow::kAmongAll, false, true},
    {"all_gather_v", true, false, Flow::kAmongAll, false, true},
    {"reduce_scatter", true, true, Flow::kAmongAll, true, false},
    {"all_to_all", true, false, Flow::kAmongAll, true, true},
    {"all_to_all_v", true, false, Flow::kAmongAll, true, true},
    {"gather", true, false, Flow::kToRoot, false, true},
    {"scatter", true, false, Flow::kFromRoot, true, false},
    {"barrier"},
    {"alloc"},
    {"split"},
    {"start_gpus"},
    {"refused"},
    {"send", true, false, Flow::kOnlyOut},
    {"recv", true, false, Flow::kOnlyIn},
}};

constexpr const CollectiveTraits& traits_of(Collective collective) {
  return kCollectives[static_cast<std::size_t>(collective)];
}

constexpr bool is_point_to_point(Collective collective) {
  return collective == Collective::kSend || collective == Collective::kRecv;
}

/// The calls that keep their order form a *line*: the collectives, the sends to one peer, or the receives from one.
inline constexpr int kCollectivesLine = 0;
constexpr int line_of(Collective kind, int peer) {
  return is_point_to_point(kind) ? 2 * peer + (kind == Collective::kSend ? 1 : 2) : kCollectivesLine;
}
constexpr int line_count(int ranks) { return 1 + 2 * ranks; }

}  // namespace rw::algorithms
