// Who is at fault, as pure functions of what the ranks have said about themselves.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "monitor/call.hpp"
#include "util/deadline.hpp"

namespace rw::monitor {

/// What a rank that makes no progress is waiting for.
struct Wait {
  int peer = -1;  ///< Negative if it is not waiting.
  Call call;
  bool is_blocking = false;  ///< The application's thread is inside the library until this ends.
  bool needs_match = false;  ///< And it cannot end before `peer` makes the matching call.
  std::uint64_t sends = 0;   ///< How many sends to `peer`, and receives from it, this rank has started.
  std::uint64_t receives = 0;
  bool is_polled = false;       ///< The application keeps testing for its end.
  bool is_from_anyone = false;  ///< Any other rank could end it too.
  std::uint8_t max_lead = 0;    ///< For a send: by how many messages at most it can be ahead of its receiver.

  bool occupies_caller() const { return is_blocking || is_polled; }
  bool operator==(const Wait&) const = default;
  void fields(auto& archive) {
    archive(peer, call, is_blocking, needs_match, sends, receives, is_polled, is_from_anyone, max_lead);
  }
};

/// A send or a receive in NCCL. Its number is that of its match on the peer.
struct GpuTransfer {
  int peer = 0;
  bool is_send = false;
  std::uint64_t number = 0;

  bool operator==(const GpuTransfer&) const = default;
  void fields(auto& archive) { archive(peer, is_send, number); }
};

/// Keeps the latest of each direction, for as many directions as a heartbeat should carry.
void note_transfer(std::vector<GpuTransfer>& latest, GpuTransfer transfer);

/// A call on the GPU that makes no progress. Those calls are numbered apart from the host's.
struct GpuWait {
  Call call;                    ///< Of its signature, a kernel tells only the kind.
  std::vector<int> peers = {};  ///< Empty for a collective in NCCL, which does not say.
  bool is_in_nccl = false;
  bool is_replay = false;       ///< In NCCL, whose calls in a graph keep the number of their capture.
  bool is_independent = false;  ///< A send or a receive that holds up only its own line.
  std::vector<GpuTransfer> transfers = {};

  bool operator==(const GpuWait&) const = default;
  void fields(auto& archive) { archive(call, peers, is_in_nccl, is_replay, is_independent, transfers); }
};

/// What a rank's GPU is doing in one communicator.
struct GpuProgress {
  std::vector<GpuWait> waits = {};
  std::uint64_t reached = 0;            ///< The latest collective in NCCL that it has begun, graphs aside.
  std::vector<GpuTransfer> begun = {};  ///< The same for its sends and receives.

  bool operator==(const GpuProgress&) const = default;
  void fields(auto& archive) { archive(waits, reached, begun); }
};

/// A part of the network that carries nothing any more.
struct Cut {
  std::string what;             ///< A clause that names it.
  std::vector<int> ranks = {};  ///< Its ends, where they are ranks of this communicator.
  bool is_elsewhere = false;    ///< It was another communicator of the same ranks that found it.

  void fields(auto& archive) { archive(what, ranks, is_elsewhere); }
};

struct Heartbeat {
  int rank = 0;
  std::uint64_t version = 0;  ///< Grows with each heartbeat of this rank; 0 if none has been heard.
  bool has_left = false;
  std::uint64_t calls = 0;
  std::vector<LoggedCall> latest_calls;
  Wait wait;
  /// Set if the process is blocked in another of its communicators: the rank here that it waits for, or kOutsider.
  int waits_elsewhere_for = kNobody;

  std::string refusal = {};    ///< Why this rank's latest refused collective was refused.
  std::vector<Cut> cuts = {};  ///< As of the latest roll call.
  GpuProgress gpu = {};
  bool has_unmapped = false;  ///< It is leaving, and has let go of the other ranks' device memory.
  std::optional<std::vector<int>> shrinks_without = {};  ///< Set while it is in a shrink: the ranks that it excludes.

  static constexpr int kNobody = -1;
  static constexpr int kOutsider = -2;

  void fields(auto& archive) {
    archive(rank, version, has_left, calls, latest_calls, wait, waits_elsewhere_for, refusal, cuts, gpu, has_unmapped,
            shrinks_without);
  }
};

/// Looks for proof that `own` and `peer` cannot both go on: different calls, or a peer that left too early. An old
/// heartbeat can delay a verdict but never cause a wrong one.
std::optional<Error> compare(const Heartbeat& own, const CallLog& log, const Heartbeat& peer,
                             const RankNumbers& numbers = {});

struct RollEntry {
  Heartbeat heartbeat;
  bool answered = false;
};

/// The ranks that carry the data between two others.
using Relays = std::function<std::vector<int>(int, int)>;

/// Names who holds up `rank`, which has waited for `timeout`. It follows the waits to their end, so a rank that is
/// merely waiting too is not blamed. `roll` is indexed by rank.
Error blame(int rank, std::span<const RollEntry> roll, Duration timeout, const RankNumbers& numbers = {},
            const Relays& relays = {});

/// The same for one of the waits of that rank's GPU.
Error blame_gpu(int rank, const GpuWait& wait, std::span<const RollEntry> roll, Duration timeout,
                const RankNumbers& numbers);

/// The ranks that may be keeping such a wait from its end.
std::vector<int> suspects_of(const GpuWait& wait, int waiter, std::span<const RollEntry> roll);

/// "all_reduce 5 on the GPU".
std::string label(const GpuWait& wait);

/// Whether `other` has, by its own account, begun the collective in NCCL that `wait` is in.
bool has_joined(const Heartbeat& other, const GpuWait& wait);

enum class Blame : std::uint8_t { kNone, kSilent, kLeft, kAbsent, kAbsentOnGpu, kElsewhere, kSlow };

/// Adds the ranks that are to blame to `error`, and what is wrong with them. False if there are none.
bool name_culprits(std::span<const Blame> by_rank, const RankNumbers& numbers, Error& error);

/// "rank 0 waits for rank 1 in call #5, ...", of a rank whose host waits.
std::string describe_wait(const Heartbeat& waiter, const RankNumbers& numbers);

/// Names the cuts that the ranks have reported, if there are any.
std::optional<Error> blame_cuts(std::span<const RollEntry> roll, const RankNumbers& numbers, bool elsewhere = false);

}  // namespace rw::monitor
