// A libibverbs whose NIC takes every liberty that the verbs contract allows, and refuses all that it forbids.
//
// The NIC is a thread. It picks queue pairs at random, lands the bytes of a write in any order, and reads a source only
// as it lands. It checks keys, bounds, access flags, the depth of each queue, the attributes of each change of state,
// and the memlock limit. All queue pairs are in this process.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace rw::test::fake_verbs {

inline constexpr int kDevices = 3;  ///< fake0 and so on, each with one InfiniBand port whose LID is its number plus 1.
inline constexpr int kPartitions = 4;

struct State {
  // What a test may set.
  std::size_t memlock_bytes = SIZE_MAX;
  /// As under adaptive routing, the writes of queue pairs made from now on land in any order. They complete in order.
  bool reorders_writes = true;
  bool is_paused = false;
  bool requires_route_header = false;
  /// The next post is lost. It is repeated when a later one shows the gap to the receiver, or after the attempt's time,
  /// which no test waits for.
  bool loses_next_post = false;
  bool spoils_plain_writes = false;  ///< A long one with no immediate data lands with a wrong byte.
  /// What becomes of each write from now on, in place of landing.
  ibv_wc_status fault = IBV_WC_SUCCESS;
  std::uint32_t fault_from_bytes = 0;  ///< Shorter writes are spared.
  /// Writes that start at or in these bytes wait, and hold their queue pair up.
  std::span<const std::byte> held = {};

  // What it has seen.
  std::size_t locked_bytes = 0;
  std::uint64_t posts = 0;   ///< Those that carry something.
  std::uint64_t writes = 0;  ///< The work requests of those posts.
  std::uint64_t bytes_in_flight = 0;
  std::uint64_t max_bytes_in_flight = 0;
  std::uint64_t misuses = 0;  ///< Posts that were refused, and completions that found their queue full.
  std::vector<std::span<const std::byte>> regions = {};
  std::vector<ibv_qp_attr> connections = {};  ///< The attributes of each queue pair that became ready to send.
};

/// Runs `use` while the NIC stands still.
[[gnu::visibility("default")]] void with_state(const std::function<void(State&)>& use);

inline State state() {
  State copy;
  with_state([&](State& now) { copy = now; });
  return copy;
}

}  // namespace rw::test::fake_verbs
