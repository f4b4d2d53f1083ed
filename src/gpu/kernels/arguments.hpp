// What the host hands to a kernel, and what a kernel leaves behind: plain data, shared by both compilers.
//
// A *channel* is one block of each rank. Block b exchanges data only with the blocks b of its peers, so channels never
// wait for each other. A *mailbox* is the memory through which one rank sends to one other. It holds three slots for
// each channel, which the channel uses in turn, and each slot starts with its signal.
//
// The collectives' channels come first, and join all ranks. After them come the *pair channels* for sends and receives,
// which join only the two ranks of the mailbox: one set for data that goes to the higher rank, and one for the other
// way.
//
// A mailbox in a peer's GPU is *pushed* to. One in host memory belongs to its sender, who also has a *common* mailbox
// there. What is meant for every rank crosses the bus once, into that one, and so do the collectives' signals.
#pragma once

#include <cstddef>
#include <cstdint>

#include "algorithms/collective.hpp"
#include "gpu/kernels/divisor.hpp"
#include "reduce/factor.hpp"

namespace rw::gpu::kernels {

inline constexpr int kMaxRanks = 16;
inline constexpr int kMaxChannels = 64;
inline constexpr int kMaxPairChannels = 8;
inline constexpr int kMaxMailboxChannels = kMaxChannels + 2 * kMaxPairChannels;
inline constexpr int kBlockThreads = 512;
inline constexpr int kSlots = 3;

/// A block's shared memory, in which the operands that came in packets wait for the fold.
inline constexpr std::uint32_t kSharedVectors = 1024;

/// The fastest of seven launch shapes for the fold kernel on an H200.
inline constexpr int kFoldThreads = 128;
inline constexpr int kFoldVectorsPerThread = 4;

/// The unit of every access: the widest load or store that one GPU thread can make.
struct alignas(16) [[gnu::may_alias]] Vector {
  std::uint32_t words[4];
};

/// A signal has a cache line to itself, which also keeps the payload aligned to one.
inline constexpr std::size_t kSignalBytes = 128;

/// The start of a slot.
struct SlotHeader {
  std::uint64_t signal;  ///< The call's signature in the high half, and the step in the low half.
  /// Written only for a proxy, which must know how much to carry to each peer, and from which mailbox.
  std::uint32_t is_for_all;
  std::uint32_t vectors[kMaxRanks];
};
static_assert(sizeof(SlotHeader) <= kSignalBytes);

/// The layout of a mailbox. All ranks must agree on it.
struct Geometry {
  /// Every block of a launch must be resident at once, beside whatever else the GPU runs.
  std::uint32_t channels = 32;
  std::uint32_t slot_vectors = 4096;
  std::uint32_t pair_channels = 1;     ///< For each direction.
  std::uint32_t packet_vectors = 256;  ///< What the packets behind a slot's payload hold. They take twice that.
  std::uint32_t transfer_threads = kBlockThreads;  ///< Fewer let more pair channels be resident.

  RW_HOST_DEVICE std::uint32_t mailbox_channels() const { return channels + 2 * pair_channels; }
  RW_HOST_DEVICE std::size_t slot_bytes() const {
    return kSignalBytes + (slot_vectors + 2 * std::size_t{packet_vectors}) * sizeof(Vector);
  }
  RW_HOST_DEVICE std::size_t mailbox_bytes() const { return slot_bytes() * kSlots * mailbox_channels(); }
  RW_HOST_DEVICE std::size_t slot_offset(std::uint32_t channel, std::uint64_t step) const {
    return (std::size_t{channel} * kSlots + step % kSlots) * slot_bytes();
  }

  /// A rank keeps one ChannelState for each of the collectives' channels, and then one for each pair channel of each
  /// peer.
  RW_HOST_DEVICE std::size_t channel_states(int ranks) const { return channels + ranks * 2 * pair_channels; }
};

/// A channel's progress. It lives in device memory and only kernels advance it, so that a captured launch can be
/// replayed.
struct ChannelState {
  std::uint64_t calls;
  std::uint64_t steps;
  std::uint32_t failed;
  std::uint32_t is_taken;  ///< By a running block. The launches of a graph are not ordered against other calls.
};

enum class Cause : std::uint8_t { kNone, kStopped, kTimeout, kMismatch, kOverlap };

/// Where a channel is waiting, or why it gave up. It is one word, so that the host never sees half of it.
RW_HOST_DEVICE std::uint64_t make_report(std::uint64_t call, algorithms::Collective kind, Cause cause,
                                         std::uint64_t step = 0) {
  return call << 24 | (step & 0xFFFF) << 8 | static_cast<std::uint64_t>(kind) << 3 | static_cast<std::uint64_t>(cause);
}
inline std::uint64_t call_of(std::uint64_t report) { return report >> 24; }
inline algorithms::Collective kind_of(std::uint64_t report) {
  return static_cast<algorithms::Collective>(report >> 3 & 0x1F);
}
inline Cause cause_of(std::uint64_t report) { return static_cast<Cause>(report & 7); }

/// Host memory that the GPU has mapped, so the host needs no CUDA call to use it. Both sides only load and store,
/// because a read-modify-write across PCIe need not be atomic.
struct ProgressRecord {
  /// The abort word. Set for good by the host, or by the first wait that fails; every wait then gives up.
  std::uint64_t stop;
  std::uint64_t hold;        ///< While the host keeps it set, a kernel that has failed does not end.
  std::uint64_t is_holding;  ///< Set by such a kernel.
  /// Reports, by channel and by the peer that is awaited. A wait is shown only once it is long, and until it ends.
  std::uint64_t waits[kMaxMailboxChannels][kMaxRanks];
  /// The same for waits that failed. A launch that found the channel taken uses its own rank's place.
  std::uint64_t faults[kMaxMailboxChannels][kMaxRanks];
};

/// One rank's view of its communicator. All memory starts zeroed. The kernels do not know who fills an inbox.
struct DeviceComm {
  int rank;
  int ranks;
  Geometry geometry;
  std::uint32_t pushed;      ///< A bit for each rank whose mailbox is in its GPU. This rank's own is.
  std::uint32_t proxied;     ///< A bit for each peer whose mailboxes a proxy carries.
  Divisor divisor;           ///< Of an average.
  std::uint64_t timeout_ns;  ///< For one wait. The host ends it sooner, unless the host is stopped.
  ChannelState* channels;
  ProgressRecord* record;
  std::byte* common_outbox;      ///< Null if every mailbox is pushed to.
  std::byte* outbox[kMaxRanks];  ///< What this rank writes to outbox[p] appears in rank p's inbox[rank].
  std::byte* inbox[kMaxRanks];
  std::byte* common_inbox[kMaxRanks];  ///< Where what a rank sends to all appears. It may be the same as its inbox.
};

enum class DeviceAlgorithm : std::uint8_t {
  kOneShot,
  kTwoShot,  ///< Only an all-reduce has this form.
  kByNccl,   ///< NCCL takes the whole call, with any arithmetic that it has.
};

/// How the ranks match a collective, and how they number it.
struct CallLabel {
  std::uint32_t signature;  ///< A hash of everything that the ranks must agree on.
  std::uint64_t skipped;    ///< The communicator's earlier collectives that no kernel of ours has counted.
};

/// The argument of an all-reduce kernel. `in` and `out` have any alignment, and are equal or disjoint.
struct AllReduceArgs {
  const std::byte* in;
  std::byte* out;
  std::size_t bytes;
  rw_dtype type;
  rw_op op;
  DeviceAlgorithm algorithm;
  bool is_in_packets;
  std::uint32_t blocks;
  std::uint32_t step_vectors;  ///< How much of a slot one step fills.
  CallLabel label;
  DeviceComm device_comm;
};

/// A part of a caller's buffer.
struct Part {
  std::size_t offset;
  std::size_t bytes;
};

/// The argument of the kernel for all other collectives. Part sends[p] of `in` goes to rank p, and what comes from rank
/// p goes to part receives[p] of `out`, or is folded into it.
struct ExchangeCall {
  DeviceComm device_comm;
  const std::byte* in;
  std::byte* out;
  Part sends[kMaxRanks];
  Part receives[kMaxRanks];
  std::size_t longest;  ///< Of any rank's parts; of this rank's only, in an all_to_all_v.
  algorithms::Collective kind;
  bool folds;
  bool is_for_all;  ///< Every rank gets the same part.
  rw_dtype type;
  rw_op op;
  std::uint32_t blocks;
  std::uint32_t step_vectors;
  CallLabel label;
};

/// As many as fit in the 4 KiB of a kernel's argument.
inline constexpr int kMaxTransfers = 128;

/// The argument of the kernel for sends and receives. A *direction* is one way between this rank and a peer. Each has
/// its own blocks, so directions progress together, and each takes its transfers in order.
struct TransferCall {
  struct Direction {
    std::uint8_t peer;
    bool sends;
  };
  struct Transfer {
    std::byte* data;
    std::size_t bytes;
    std::uint32_t signature;
    std::uint32_t direction;
  };

  DeviceComm device_comm;
  std::uint32_t direction_count;
  std::uint32_t transfer_count;
  Direction directions[2 * kMaxRanks];
  Transfer transfers[kMaxTransfers];
};
static_assert(sizeof(TransferCall) <= 4096);

/// The argument of the kernel that stands before and behind a reduction whose operands NCCL carries.
struct GuardCall {
  std::uint32_t* is_taken;  ///< As in ChannelState, for the memory in which the operands land.
  ProgressRecord* record;
  bool starts;
};

/// The argument of the fold kernel, for operands that have already arrived. Each is padded to whole vectors.
struct FoldCall {
  const Vector* operands;
  std::size_t stride;  ///< From one rank's operand to the next, in vectors.
  int ranks;
  std::byte* out;
  std::size_t bytes;
  rw_dtype type;
  rw_op op;
};

/// The argument of the kernel that multiplies the operand of a premultiplied sum. `in` and `out` have any alignment,
/// and are equal or disjoint.
struct ScaleCall {
  const std::byte* in;
  std::byte* out;
  std::size_t bytes;
  rw_dtype type;
  reduce::Factor factor;
};

RW_HOST_DEVICE std::size_t vectors_in(std::size_t bytes) { return (bytes + sizeof(Vector) - 1) / sizeof(Vector); }

}  // namespace rw::gpu::kernels
