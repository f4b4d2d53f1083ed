#include "gpu/kernels/protocol.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

#include "reduce/types.hpp"
#include "util/digest.hpp"
#include "util/memory.hpp"

namespace rw::gpu::kernels {
namespace {

/// Keeps the vectors of a chunk countable in 32 bits.
constexpr std::uint32_t kMaxSlotVectors = 1U << 24;

/// A step is whole 512-byte rows, so that a warp's access does not straddle two slots.
constexpr std::size_t kWarpVectors = 32;

std::uint32_t hash_of(std::initializer_list<std::uint64_t> values) {
  std::uint64_t hash = 0;
  for (const std::uint64_t value : values) hash = (hash ^ (hash >> 32) ^ value) * 0x9E3779B97F4A7C15U + 1;
  return static_cast<std::uint32_t>(hash >> 32);
}

struct Spread {
  std::uint32_t blocks;
  std::uint32_t step_vectors;
};

/// Gives each thread a vector before opening another channel, and opens every channel before taking another step.
Spread spread(const Geometry& geometry, std::size_t bytes, std::size_t slices) {
  const std::size_t share = std::max<std::size_t>(divide_up(vectors_in(bytes), geometry.channels),
                                                  std::clamp<std::size_t>(vectors_in(bytes), 1, kBlockThreads));
  const std::size_t step =
      std::min<std::size_t>(divide_up(share, slices * kWarpVectors) * kWarpVectors, geometry.slot_vectors);
  const std::size_t blocks = std::min<std::size_t>(divide_up(vectors_in(bytes), step * slices), geometry.channels);
  return {static_cast<std::uint32_t>(blocks), static_cast<std::uint32_t>(step)};
}

/// Packets double the bytes and save two trips across the bus, which take as long as reading about this much.
constexpr std::size_t kMaxPacketBytes = std::size_t{64} << 10;

/// Gives each thread one packet to wait for, as far as the channels allow. Nothing if packets do not suit.
std::optional<Spread> spread_in_packets(const DeviceComm& device_comm, std::size_t bytes) {
  const std::size_t ranks = device_comm.ranks;
  const std::size_t most = std::min<std::size_t>(device_comm.geometry.packet_vectors, kSharedVectors / ranks);
  const std::size_t least = std::bit_floor((kBlockThreads - kWarpVectors) / ranks);
  const std::size_t needed = divide_up(vectors_in(bytes), device_comm.geometry.channels);
  if (bytes == 0 || needed > most || bytes * (ranks - 1) > kMaxPacketBytes) return std::nullopt;
  const std::size_t step = std::min(round_up(needed, least), most);
  return Spread{static_cast<std::uint32_t>(divide_up(vectors_in(bytes), step)), static_cast<std::uint32_t>(step)};
}

/// Calls `visit(channel, first_peer, reports)` for each channel of `table`. A pair channel is another for each peer.
void for_each_channel(std::uint64_t (&table)[kMaxMailboxChannels][kMaxRanks], const RankOptions& options, auto visit) {
  for (std::uint32_t channel = 0; channel < options.geometry.mailbox_channels(); ++channel) {
    const int peers = channel < options.geometry.channels ? options.ranks : 1;
    for (int peer = 0; peer < options.ranks; peer += peers)
      visit(channel, peer, std::span(table[channel]).subspan(peer, peers));
  }
}

std::uint64_t acquire(std::uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

/// One channel's faults. A channel fails once, so they all belong to one step, unless launches overlapped.
struct ChannelFailure {
  std::uint64_t call = 0;
  algorithms::Collective kind = algorithms::Collective::kAllReduce;
  Cause cause = Cause::kNone;
  std::vector<int> awaited;
  std::vector<int> mismatched;

  /// An overlap explains a mismatch, that explains a timeout, and each explains a stop.
  bool explains(const ChannelFailure& other) const {
    return cause != other.cause ? cause > other.cause : call < other.call;
  }
};

/// `faults` are those that concern the peers from `first_peer` on.
ChannelFailure read_channel(std::span<std::uint64_t> faults, std::size_t first_peer) {
  ChannelFailure failure;
  for (std::size_t peer = first_peer; peer < first_peer + faults.size(); ++peer) {
    const std::uint64_t fault = acquire(faults[peer - first_peer]);
    if (fault == 0) continue;
    failure.call = call_of(fault);
    failure.kind = kind_of(fault);
    failure.cause = std::max(failure.cause, cause_of(fault));
    (cause_of(fault) == Cause::kMismatch ? failure.mismatched : failure.awaited).push_back(static_cast<int>(peer));
  }
  return failure;
}

Error describe(const ChannelFailure& failure, const RankOptions& options) {
  const int rank = options.numbers(options.rank);
  const std::string subject =
      fmt::format("rank {}: {} {} on the GPU", rank, algorithms::traits_of(failure.kind).name, failure.call);
  switch (failure.cause) {
    case Cause::kOverlap:
      return {RW_ERROR_MISMATCH,
              fmt::format("rank {}: a launch of a graph overlapped another call on the GPU; put them on one stream, or "
                          "order them with an event",
                          rank),
              {options.rank}};
    case Cause::kMismatch:
      return {RW_ERROR_MISMATCH,
              fmt::format("{} differs in kind, count, type, operation, root or order on {}", subject,
                          options.numbers.name(failure.mismatched)),
              failure.mismatched, failure.call};
    case Cause::kTimeout:
      return {RW_ERROR_TIMEOUT,
              fmt::format("{} waited {:g} s for {}", subject, to_seconds(options.timeout),
                          options.numbers.name(failure.awaited)),
              failure.awaited, failure.call};
    case Cause::kStopped:  // The awaited ranks may only have been late, so they are named but not blamed.
      return {RW_ERROR_ABORTED,
              fmt::format("{} was aborted while waiting for {}", subject, options.numbers.name(failure.awaited)),
              {},
              failure.call};
    default: return make_error(RW_ERROR_ABORTED, "rank {}: GPU work was aborted", rank);
  }
}

}  // namespace

Status validate(const RankOptions& options) {
  const auto [channels, slot_vectors, pair_channels, packet_vectors, transfer_threads] = options.geometry;
  if (options.ranks < 1 || options.ranks > kMaxRanks) {
    return invalid_argument("the GPU kernels take 1 to {} ranks, not {}", kMaxRanks, options.ranks);
  }
  if (options.rank < 0 || options.rank >= options.ranks) {
    return invalid_argument("there is no rank {} among {} ranks", options.rank, options.ranks);
  }
  if (channels < 1 || channels > kMaxChannels)
    return invalid_argument("channels must be 1 to {}, not {}", kMaxChannels, channels);
  if (pair_channels < 1 || pair_channels > kMaxPairChannels) {
    return invalid_argument("pair channels must be 1 to {}, not {}", kMaxPairChannels, pair_channels);
  }
  if (slot_vectors < 1 || slot_vectors > kMaxSlotVectors) {
    return invalid_argument("a slot must hold 1 to {} vectors, not {}", kMaxSlotVectors, slot_vectors);
  }
  if (options.proxied != 0 && packet_vectors != 0) return invalid_argument("a proxy carries no packets");
  if (options.timeout <= Duration::zero()) return invalid_argument("the timeout must be positive");
  return {};
}

std::size_t arena_bytes(const RankOptions& options) {
  return (std::has_single_bit(options.pushed()) ? 1 : options.ranks) * options.geometry.mailbox_bytes();
}

DeviceComm wire_mesh(const RankOptions& options, std::span<std::byte* const> by_rank, std::byte* outboxes,
                     ChannelState* channels, ProgressRecord* record) {
  const int rank = options.rank;
  const auto mailbox = [&](std::byte* first, int index) { return first + index * options.geometry.mailbox_bytes(); };
  DeviceComm wired{rank,
                   options.ranks,
                   options.geometry,
                   options.pushed(),
                   options.proxied,
                   Divisor::of(options.ranks),
                   static_cast<std::uint64_t>(std::chrono::nanoseconds(options.timeout).count()),
                   channels,
                   record,
                   (options.staged | options.proxied) != 0 ? mailbox(outboxes, rank) : nullptr,
                   {},
                   {},
                   {}};
  for (int peer = 0; peer < options.ranks; ++peer) {
    if ((options.staged >> peer & 1U) != 0) {
      wired.outbox[peer] = mailbox(outboxes, peer);
      wired.inbox[peer] = mailbox(by_rank[peer], rank);
      wired.common_inbox[peer] = mailbox(by_rank[peer], peer);
    } else if ((options.proxied >> peer & 1U) != 0) {
      wired.outbox[peer] = mailbox(outboxes, peer);
      wired.inbox[peer] = wired.common_inbox[peer] = by_rank[peer];
    } else {
      const bool is_alone = std::has_single_bit(wired.pushed);
      wired.outbox[peer] = mailbox(by_rank[peer], is_alone ? 0 : rank);
      wired.inbox[peer] = wired.common_inbox[peer] = mailbox(by_rank[rank], is_alone ? 0 : peer);
    }
  }
  return wired;
}

AllReduceArgs make_all_reduce(const DeviceComm& device_comm, const DeviceCall& call, std::uint64_t skipped) {
  const monitor::Signature& signature = call.signature;
  const bool is_sliced = call.algorithm == DeviceAlgorithm::kTwoShot;
  const std::optional<Spread> packets = is_sliced ? std::nullopt : spread_in_packets(device_comm, call.longest_block);
  const auto [blocks, step_vectors] =
      packets ? *packets : spread(device_comm.geometry, call.longest_block, is_sliced ? device_comm.ranks : 1);
  return {call.in,
          call.out,
          call.longest_block,
          signature.type(),
          signature.op(),
          call.algorithm,
          packets.has_value(),
          blocks,
          step_vectors,
          {hash_of({signature.count, signature.details, call.number, is_sliced ? 1U : 0U}), skipped},
          device_comm};
}

ExchangeCall make_exchange(const DeviceComm& device_comm, const DeviceCall& call, std::uint64_t skipped) {
  const monitor::Signature& signature = call.signature;
  // In an all_to_all_v no rank knows the longest part before the kernels' first step, so all assume a large one.
  const auto [blocks, step_vectors] =
      call.kind() == algorithms::Collective::kAllToAllV
          ? Spread{device_comm.geometry.channels, device_comm.geometry.slot_vectors}
          : spread(device_comm.geometry, std::max<std::size_t>(call.longest_block, 1), 1);
  ExchangeCall exchange{.device_comm = device_comm,
                        .in = call.in,
                        .out = call.out,
                        .sends = {},
                        .receives = {},
                        .longest = call.longest_block,
                        .kind = call.kind(),
                        .folds = call.folds(),
                        .is_for_all = !call.traits().in_per_rank && call.traits().flow != algorithms::Flow::kToRoot,
                        .type = signature.type(),
                        .op = signature.op(),
                        .blocks = blocks,
                        .step_vectors = step_vectors,
                        .label = {hash_of({signature.count, signature.details, call.number}), skipped}};
  const auto part = [](calls::Extent extent) { return Part{extent.offset, extent.bytes}; };
  for (int peer = 0; peer < device_comm.ranks; ++peer) {
    exchange.sends[peer] = part(call.sent(device_comm.rank, peer));
    exchange.receives[peer] = part(call.received(device_comm.rank, peer));
  }
  return exchange;
}

TransferCall make_transfers(const DeviceComm& device_comm, std::span<const DeviceCall* const> calls) {
  TransferCall launch{device_comm, 0, 0, {}, {}};
  for (const DeviceCall* call : calls) {
    const TransferCall::Direction direction{static_cast<std::uint8_t>(call->peer), call->is_send()};
    std::uint32_t index = 0;
    for (; index < launch.direction_count; ++index) {
      if (launch.directions[index].peer == direction.peer && launch.directions[index].sends == direction.sends) break;
    }
    if (index == launch.direction_count) launch.directions[launch.direction_count++] = direction;
    launch.transfers[launch.transfer_count++] = {
        direction.sends ? const_cast<std::byte*>(call->in) : call->out, call->longest_block,
        hash_of({call->signature.count, static_cast<std::uint64_t>(call->signature.type()), call->number}), index};
  }
  return launch;
}

void request_stop(ProgressRecord& record) {
  // Pairs with the acquire in BlockChannel::await(). It publishes nothing.
  std::atomic_ref(record.stop).store(1, std::memory_order_release);
}

void set_hold(ProgressRecord& record, bool holds) {
  // Pairs with the acquire in hold_stream(). It publishes nothing.
  std::atomic_ref(record.hold).store(holds ? 1 : 0, std::memory_order_release);
}

bool is_holding(ProgressRecord& record) { return acquire(record.is_holding) != 0; }

void read_waits(ProgressRecord& record, const RankOptions& options, std::vector<SeenWait>& waits) {
  for_each_channel(record.waits, options, [&](std::uint32_t channel, int first_peer, std::span<std::uint64_t> reports) {
    std::vector<int> peers;
    std::uint64_t latest = 0;
    for (int i = 0; i < std::ssize(reports); ++i) {
      const std::uint64_t report = acquire(reports[i]);
      if (report != 0) peers.push_back(first_peer + i);
      latest = std::max(latest, report);
    }
    if (latest == 0) return;
    const monitor::Call call{call_of(latest), monitor::Signature::of(kind_of(latest), 0, RW_U8)};
    waits.push_back({{call, std::move(peers)}, mix(mix(latest, channel), first_peer)});
  });
}

Status read_failure(ProgressRecord& record, const RankOptions& options) {
  // Pairs with the release in report_fault().
  if (acquire(record.stop) == 0) return {};
  ChannelFailure first;
  for_each_channel(record.faults, options, [&](std::uint32_t, int first_peer, std::span<std::uint64_t> reports) {
    ChannelFailure failure = read_channel(reports, first_peer);
    if (failure.explains(first)) first = std::move(failure);
  });
  return describe(first, options);
}

}  // namespace rw::gpu::kernels
