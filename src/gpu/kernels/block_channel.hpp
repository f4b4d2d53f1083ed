// One block's side of the protocol. A channel advances in steps: put into the outgoing slots, signal(), wait(), and get
// from the incoming ones. It may put and signal the next step before it gets, so that its bytes travel meanwhile.
//
// Three slots used in turn are enough, because every rank waits for every other at every step. A rank refills the slot
// of step s for step s + 3, by when it has each peer's signal for s + 2, and a peer sends that only after reading step
// s. For the same reason a slot's signal holds either the awaited step or the one three before it, so equality is the
// test and its 32 bits may wrap.
//
// A *packet* is 4 bytes of data and the step's number, stored and loaded as one word. It needs no fence, and the load
// that finds it has brought its data. A GPU keeps such a word whole. A NIC does not promise to, so proxies carry none.
#pragma once

#include "gpu/kernels/vectors.hpp"

namespace rw::gpu::kernels {

/// The abort word is across PCIe, so a wait reads it and the clock only this often: about every 0.1 ms on a GPU.
inline constexpr std::uint32_t kPollsPerCheck = 256;

/// After so many loads in vain, a thread polls the signal instead of its packets, which would keep the bus full.
inline constexpr std::uint32_t kPollsForPackets = 32;

/// Every packet is overwritten this often, so that none is so old that its number has come round again.
inline constexpr std::uint64_t kStepsPerRefresh = std::uint64_t{1} << 30;

/// Whether a step's bytes differ by peer.
enum class Audience : std::uint8_t { kOne, kAll };

/// The ranks in the order in which this one serves them: the next first, and itself last.
RW_KERNEL_CODE int peer_in_turn(const DeviceComm& device_comm, std::uint32_t turn) {
  const int peer = device_comm.rank + 1 + static_cast<int>(turn);
  return peer < device_comm.ranks ? peer : peer - device_comm.ranks;
}

/// Makes every wait of this rank give up, and says why in `place`, one of the record's faults.
RW_KERNEL_CODE void report_fault(DeviceOps auto& ops, ProgressRecord* record, std::uint64_t* place,
                                 std::uint64_t fault) {
  ops.store_release(place, fault);
  // Pairs with the acquire in read_failure(), and publishes the fault.
  ops.store_release(&record->stop, 1);
}

/// For one thread of a kernel that has failed. It keeps the stream from going on, for as long as the host wants that.
RW_KERNEL_CODE void hold_stream(DeviceOps auto& ops, ProgressRecord* record) {
  if (ops.load_acquire(&record->hold) == 0) return;
  ops.store_release(&record->is_holding, 1);
  while (ops.load_acquire(&record->hold) != 0) ops.pause();
}

template <DeviceOps M>
class BlockChannel {
 public:
  /// This block's channel among all ranks.
  RW_KERNEL_CODE BlockChannel(M& ops, const DeviceComm& device_comm)
      : BlockChannel(ops, device_comm, ops.block(), ops.block(), 0, device_comm.ranks, false) {}

  /// Pair channel `index` of a direction.
  RW_KERNEL_CODE static BlockChannel of_pair(M& ops, const DeviceComm& device_comm, TransferCall::Direction direction,
                                             std::uint32_t index) {
    const Geometry& geometry = device_comm.geometry;
    const bool goes_up = direction.sends == (device_comm.rank < direction.peer);
    const std::uint32_t place = (goes_up ? 0 : geometry.pair_channels) + index;
    return {ops,
            device_comm,
            geometry.channels + place,
            geometry.channel_states(direction.peer) + place,
            direction.peer,
            direction.peer + 1,
            true};
  }

  /// Runs `body()` with the channel to itself, and stores the progress for the next launch. All threads of the block
  /// call it.
  RW_KERNEL_CODE void use(auto body) {
    const bool is_first = ops_.thread() == 0;
    // Pairs with the unlock below, and protects the state and the slots.
    const bool is_ours = ops_.barrier_and(!is_first || ops_.try_lock(&home_->is_taken));
    if (is_ours) {
      state_ = {home_->calls, home_->steps, home_->failed, 1};
      outgoing_ = device_comm_.geometry.slot_offset(index_, state_.steps + 1);
      if (!failed()) body();
      ops_.barrier();  // Brings every thread's reads, of the state and of the last slots, before the unlock.
    }
    if (!is_first) return;
    if (is_ours) {
      home_->calls = state_.calls;
      home_->steps = state_.steps;
      home_->failed = state_.failed;
      ops_.unlock(&home_->is_taken);
    } else {
      report(device_comm_.rank, Cause::kOverlap);
    }
    if (!is_ours || failed()) hold_stream(ops_, device_comm_.record);
  }

  /// Counts a call. The count goes into the signature, so that a rank that skipped a call cannot match the next.
  RW_KERNEL_CODE void begin(algorithms::Collective kind, CallLabel label) {
    kind_ = kind;
    signature_ = label.signature + static_cast<std::uint32_t>(++state_.calls);
    skipped_ = label.skipped;
  }

  RW_KERNEL_CODE std::uint64_t calls() const { return state_.calls; }

  /// A channel that has failed is out of step with its peers, and stays silent for good.
  RW_KERNEL_CODE bool failed() const { return state_.failed != 0; }

  /// Vector `i` of what the next signal() hands to `peer`, or to every rank.
  RW_KERNEL_CODE void put(int peer, std::uint32_t i, Vector vector) const {
    ops_.store(payload(device_comm_.outbox[peer] + outgoing_) + i, vector);
  }
  RW_KERNEL_CODE void put_for_all(std::uint32_t i, Vector vector) const {
    for_each_common_outbox([&](std::byte* mailbox) { ops_.store(payload(mailbox + outgoing_) + i, vector); });
  }

  /// Vector `i` of what the last wait() brought from `peer`.
  RW_KERNEL_CODE Vector get(Audience audience, int peer, std::uint32_t i) const {
    std::byte* const mailbox = audience == Audience::kAll ? device_comm_.common_inbox[peer] : device_comm_.inbox[peer];
    return ops_.load(payload(mailbox + incoming_) + i);
  }

  RW_KERNEL_CODE Operands operands(Audience audience) const {
    return {audience == Audience::kAll ? device_comm_.common_inbox : device_comm_.inbox, incoming_ + kSignalBytes};
  }

  /// Hands over what has been put. `filled(peer)` is the number of vectors for each peer. All threads of the block call
  /// it, and the same goes for the next two, which give them all the same answer.
  RW_KERNEL_CODE void signal(Audience audience, auto filled) {
    refresh_packets();
    if (device_comm_.proxied != 0) describe_for_proxy(audience, filled);
    ++state_.steps;
    ops_.barrier();  // Brings every thread's writes, and its reads of earlier steps, before the releases.
    // Pairs with the acquire in the peer's wait(), or in the proxy, and publishes the slot.
    for_each_signal([&](std::uint64_t* word) { ops_.store_release(word, expected()); });
    signalled_ = outgoing_;
    outgoing_ = device_comm_.geometry.slot_offset(index_, state_.steps + 1);
  }

  /// Waits for every peer's signal of the step that this rank has last signalled.
  RW_KERNEL_CODE bool wait() {
    incoming_ = signalled_;
    bool arrived = true;
    for_each_peer([&](int peer) {
      // Pairs with the release in the peer's signal().
      arrived &= await_signal(peer, [&](std::uint64_t* word) { return ops_.load_acquire(word); });
    });
    state_.failed = !ops_.barrier_and(arrived);  // Brings the acquires before every thread's reads.
    return !failed();
  }

  /// A launch's only step, in packets. Every rank sends `read(i)` for each i below `count`, and that of rank r lands in
  /// the block's shared memory at r * count + i.
  RW_KERNEL_CODE bool exchange_packets(std::uint32_t count, auto read) {
    refresh_packets();
    const auto step = static_cast<std::uint32_t>(++state_.steps);
    incoming_ = outgoing_;
    // The signal says only which call this is, and that the launches before it have read their slots.
    for_each_signal([&](std::uint64_t* word) { ops_.store_relaxed(word, expected()); });
    const auto for_each_item = [&](auto visit) {
      for (std::uint32_t item = ops_.thread(); item < count * device_comm_.ranks; item += ops_.threads())
        visit(peer_in_turn(device_comm_, item / count), item % count);
    };
    for_each_item([&](int peer, std::uint32_t i) {
      if (!is_pushed(peer)) return;
      const Vector vector = read(i);
      if (peer == device_comm_.rank) ops_.shared()[peer * count + i] = vector;
      if (std::byte* const mailbox = signalled_mailbox(peer)) put_packets(mailbox, i, vector, step);
    });

    bool arrived = true;
    const auto load = [&](std::uint64_t* word) { return ops_.load_relaxed(word); };
    for_each_peer([&](int peer) { arrived &= await_signal(peer, load); });
    for_each_item([&](int peer, std::uint32_t i) {
      if (peer == device_comm_.rank || !arrived) return;
      const auto try_to_get = [&] { return get_packets(peer, i, step, ops_.shared()[peer * count + i]); };
      for (std::uint32_t polls = 0; polls < kPollsForPackets; ++polls) {
        if (try_to_get()) return;
      }
      arrived = await_signal(peer, load) && await(peer, [&] { return try_to_get() ? Poll::kArrived : Poll::kNotYet; });
    });
    state_.failed = !ops_.barrier_and(arrived);  // Brings the writes to shared memory before the fold's reads.
    return !failed();
  }

  /// Ends the channel over a difference that all threads have found in what `peer` sent.
  RW_KERNEL_CODE void refuse(int peer) {
    if (ops_.thread() == 0) report(peer, Cause::kMismatch);
    state_.failed = 1;
  }

 private:
  enum class Poll : std::uint8_t { kNotYet, kArrived, kDiffers };

  RW_KERNEL_CODE BlockChannel(M& ops, const DeviceComm& device_comm, std::uint32_t index, std::size_t state,
                              int first_peer, int end_peer, bool is_pair)
      : ops_(ops),
        device_comm_(device_comm),
        home_(device_comm.channels + state),
        index_(index),
        first_peer_(first_peer),
        end_peer_(end_peer),
        is_pair_(is_pair) {}

  RW_KERNEL_CODE static SlotHeader* header(std::byte* slot) { return reinterpret_cast<SlotHeader*>(slot); }
  RW_KERNEL_CODE static Vector* payload(std::byte* slot) { return reinterpret_cast<Vector*>(slot + kSignalBytes); }
  RW_KERNEL_CODE Vector* packets(std::byte* slot) const { return payload(slot) + device_comm_.geometry.slot_vectors; }

  RW_KERNEL_CODE bool is_pushed(int peer) const { return (device_comm_.pushed >> peer & 1U) != 0; }
  RW_KERNEL_CODE std::uint64_t expected() const {
    return std::uint64_t{signature_} << 32 | static_cast<std::uint32_t>(state_.steps);
  }

  /// Deals this channel's ranks to the last threads, which are the likeliest to have no packets.
  RW_KERNEL_CODE void for_each_rank(auto visit) const {
    for (int peer = first_peer_ + (ops_.threads() - 1 - ops_.thread()); peer < end_peer_; peer += ops_.threads())
      visit(peer);
  }
  RW_KERNEL_CODE void for_each_peer(auto visit) const {
    for_each_rank([&](int peer) {
      if (peer != device_comm_.rank) visit(peer);
    });
  }

  /// Where the signal for `peer` goes, if anywhere. The common mailbox stands in this rank's own place.
  RW_KERNEL_CODE std::byte* signalled_mailbox(int peer) const {
    if (peer == device_comm_.rank) return device_comm_.common_outbox;
    return is_pair_ || is_pushed(peer) ? device_comm_.outbox[peer] : nullptr;
  }

  RW_KERNEL_CODE void for_each_signal(auto set) const {
    for_each_rank([&](int peer) {
      if (std::byte* const mailbox = signalled_mailbox(peer)) set(&header(mailbox + outgoing_)->signal);
    });
  }

  RW_KERNEL_CODE void for_each_common_outbox(auto visit) const {
    if (device_comm_.common_outbox != nullptr) visit(device_comm_.common_outbox);
    RW_NO_UNROLL
    for (int turn = 0; turn < device_comm_.ranks; ++turn) {
      if (const int peer = peer_in_turn(device_comm_, turn); is_pushed(peer)) visit(device_comm_.outbox[peer]);
    }
  }

  RW_KERNEL_CODE void describe_for_proxy(Audience audience, auto filled) const {
    std::byte* const mailbox = is_pair_ ? device_comm_.outbox[first_peer_] : device_comm_.common_outbox;
    for_each_rank([&](int peer) {
      if (peer == first_peer_) header(mailbox + outgoing_)->is_for_all = audience == Audience::kAll ? 1 : 0;
      header(mailbox + outgoing_)->vectors[peer] = filled(peer);
    });
  }

  RW_KERNEL_CODE void put_packets(std::byte* mailbox, std::uint32_t i, Vector vector, std::uint32_t step) const {
    Vector* const low = packets(mailbox + outgoing_) + i;
    ops_.store_packets(low, {{vector.words[0], step, vector.words[1], step}});
    ops_.store_packets(low + device_comm_.geometry.packet_vectors, {{vector.words[2], step, vector.words[3], step}});
  }

  RW_KERNEL_CODE bool get_packets(int peer, std::uint32_t i, std::uint32_t step, Vector& vector) const {
    Vector* const place = packets(device_comm_.common_inbox[peer] + incoming_) + i;
    const Vector low = ops_.load_packets(place);
    const Vector high = ops_.load_packets(place + device_comm_.geometry.packet_vectors);
    vector = {{low.words[0], low.words[2], high.words[0], high.words[2]}};
    return low.words[1] == step && low.words[3] == step && high.words[1] == step && high.words[3] == step;
  }

  /// Before a step. It leaves packets with the number of the step before, which no wait on this slot is for.
  RW_KERNEL_CODE void refresh_packets() const {
    if (is_pair_ || (state_.steps + kSlots) % kStepsPerRefresh >= kSlots) return;
    for (std::uint32_t i = ops_.thread(); i < device_comm_.geometry.packet_vectors; i += ops_.threads()) {
      for_each_common_outbox(
          [&](std::byte* mailbox) { put_packets(mailbox, i, {}, static_cast<std::uint32_t>(state_.steps)); });
    }
    ops_.barrier();
  }

  RW_KERNEL_CODE bool await_signal(int peer, auto load) const {
    std::byte* const mailbox = is_pair_ ? device_comm_.inbox[peer] : device_comm_.common_inbox[peer];
    return await(peer, [&] {
      const std::uint64_t seen = load(&header(mailbox + incoming_)->signal);
      if (seen == expected()) return Poll::kArrived;
      return static_cast<std::uint32_t>(seen ^ expected()) == 0 ? Poll::kDiffers : Poll::kNotYet;
    });
  }

  /// Polls until something has come from `peer`. A wait that takes long shows the host whom it is for.
  RW_KERNEL_CODE bool await(int peer, auto poll) const {
    std::uint64_t* const shown = &device_comm_.record->waits[index_][peer];
    std::uint64_t start_ns = 0;
    Cause cause = Cause::kNone;
    RW_NO_UNROLL
    for (std::uint32_t polls = 1; cause == Cause::kNone; ++polls) {
      const Poll found = poll();
      if (found == Poll::kArrived) break;
      if (found == Poll::kDiffers) {
        cause = Cause::kMismatch;
      } else if (polls % kPollsPerCheck == 0) {
        if (start_ns == 0) start_ns = ops_.now_ns();
        ops_.store_relaxed(shown, make_report(state_.calls + skipped_, kind_, Cause::kNone, state_.steps));
        if (ops_.now_ns() - start_ns > device_comm_.timeout_ns) cause = Cause::kTimeout;
        if (ops_.load_acquire(&device_comm_.record->stop) != 0) cause = Cause::kStopped;
      }
      ops_.pause();
    }
    if (start_ns != 0) ops_.store_relaxed(shown, 0);
    if (cause != Cause::kNone) report(peer, cause);
    return cause == Cause::kNone;
  }

  RW_KERNEL_CODE void report(int peer, Cause cause) const {
    std::uint64_t* const place = &device_comm_.record->faults[index_][peer];
    // Several threads may wait for one peer's packets, and those that were merely stopped must not hide the cause.
    if (cause == Cause::kStopped && ops_.load_acquire(place) != 0) return;
    report_fault(ops_, device_comm_.record, place, make_report(state_.calls + skipped_, kind_, cause));
  }

  M& ops_;
  const DeviceComm& device_comm_;
  ChannelState* home_;
  ChannelState state_ = {};
  std::uint32_t index_;
  int first_peer_;
  int end_peer_;
  bool is_pair_;
  algorithms::Collective kind_ = algorithms::Collective::kAllReduce;
  std::uint32_t signature_ = 0;
  std::uint64_t skipped_ = 0;
  // The offsets of three steps' slots in a mailbox: the one being filled, the last signalled and the last awaited.
  std::size_t outgoing_ = 0;
  std::size_t signalled_ = 0;
  std::size_t incoming_ = 0;
};

}  // namespace rw::gpu::kernels
