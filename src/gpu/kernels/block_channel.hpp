// One block's side of the protocol. A channel advances in steps: fill the outgoing slots, exchange(), read the
// incoming.
//
// Two slots used in turn are enough, because every rank waits for every other at every step. A rank refills the slot of
// step s for step s + 2, by when it has each peer's signal for s + 1, and a peer sends that only after reading step s.
// For the same reason a slot's signal holds either the awaited step or the one two before it, so equality is the test
// and the counter may wrap.
#pragma once

#include "gpu/kernels/device_ops.hpp"

namespace rw::gpu::kernels {

/// The abort word is across PCIe, so a wait reads it and the clock only this often: about every 0.1 ms on a GPU.
inline constexpr std::uint32_t kPollsPerCheck = 256;

/// Makes every wait of this rank give up, and says why in `place`, one of the record's faults.
RW_KERNEL_CODE void report_fault(DeviceOps auto& ops, FailureRecord* record, std::uint64_t* place,
                                 std::uint64_t fault) {
  ops.store_release(place, fault);
  // Pairs with the acquire in read_failure(), and publishes the fault.
  ops.store_release(&record->stop, 1);
}

/// For one thread of a kernel that has failed. It keeps the stream from going on, for as long as the host wants that.
RW_KERNEL_CODE void hold_stream(DeviceOps auto& ops, FailureRecord* record) {
  if (ops.load_acquire(&record->hold) == 0) return;
  ops.store_release(&record->is_holding, 1);
  while (ops.load_acquire(&record->hold) != 0) ops.pause();
}

template <DeviceOps M>
class BlockChannel {
 public:
  /// This block's channel among all ranks.
  RW_KERNEL_CODE BlockChannel(M& ops, const DeviceComm& device_comm)
      : BlockChannel(ops, device_comm, ops.block(), ops.block(), 0, device_comm.ranks) {}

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
            direction.peer + 1};
  }

  /// Runs `body()` with the channel to itself, and stores the progress for the next launch. All threads of the block
  /// call it.
  RW_KERNEL_CODE void use(auto body) {
    const bool is_first = ops_.thread() == 0;
    // Pairs with the unlock below, and protects the state and the slots.
    const bool is_ours = ops_.barrier_and(!is_first || ops_.try_lock(&home_->is_taken));
    if (is_ours) {
      state_ = {home_->calls, home_->steps, home_->failed, 1};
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
  RW_KERNEL_CODE void begin(algorithms::Collective kind, std::uint32_t signature) {
    kind_ = kind;
    signature_ = signature + static_cast<std::uint32_t>(++state_.calls);
  }

  RW_KERNEL_CODE std::uint64_t calls() const { return state_.calls; }

  /// A channel that has failed is out of step with its peers, and stays silent for good.
  RW_KERNEL_CODE bool failed() const { return state_.failed != 0; }

  /// Where to put what the next exchange() hands to `peer`.
  RW_KERNEL_CODE Vector* outgoing(int peer) const { return payload(slot(device_comm_.outbox[peer], state_.steps + 1)); }

  /// What the last exchange() brought from `peer`.
  RW_KERNEL_CODE const Vector* incoming(int peer) const {
    return payload(slot(device_comm_.inbox[peer], state_.steps));
  }

  /// Signals every peer and waits for every peer. `filled(peer)` is the number of vectors that were put for it. All
  /// threads of the block call it, and all get the same answer.
  RW_KERNEL_CODE bool exchange(auto filled) {
    const std::uint32_t step = ++state_.steps;
    const std::uint64_t expected = std::uint64_t{signature_} << 32 | step;

    ops_.barrier();  // Brings every thread's writes, and its reads of the last step, before the releases.
    for (int peer = first_peer_ + ops_.thread(); peer < end_peer_; peer += ops_.threads()) {
      if (peer == device_comm_.rank) continue;
      SlotHeader* const out = header(slot(device_comm_.outbox[peer], step));
      if ((device_comm_.proxied >> peer & 1U) != 0) {
        out->channel = index_;
        out->vectors = filled(peer);
      }
      // Pairs with the acquire in the peer's await(), or in the proxy, and publishes the slot.
      ops_.store_release(&out->signal, expected);
    }

    bool arrived = true;
    for (int peer = first_peer_ + ops_.thread(); peer < end_peer_; peer += ops_.threads()) {
      if (peer == device_comm_.rank) continue;
      const Cause cause = await(&header(slot(device_comm_.inbox[peer], step))->signal, expected);
      if (cause != Cause::kNone) {
        report(peer, cause);
        arrived = false;
      }
    }
    state_.failed = !ops_.barrier_and(arrived);  // Brings the acquires before every thread's reads.
    return !failed();
  }

  /// Ends the channel over a difference that all threads have found in what `peer` sent.
  RW_KERNEL_CODE void refuse(int peer) {
    if (ops_.thread() == 0) report(peer, Cause::kMismatch);
    state_.failed = 1;
  }

 private:
  RW_KERNEL_CODE BlockChannel(M& ops, const DeviceComm& device_comm, std::uint32_t index, std::size_t state,
                              int first_peer, int end_peer)
      : ops_(ops),
        device_comm_(device_comm),
        home_(device_comm.channels + state),
        index_(index),
        first_peer_(first_peer),
        end_peer_(end_peer) {}

  RW_KERNEL_CODE std::byte* slot(std::byte* mailbox, std::uint32_t step) const {
    return mailbox + device_comm_.geometry.slot_offset(index_, step);
  }
  RW_KERNEL_CODE static SlotHeader* header(std::byte* slot) { return reinterpret_cast<SlotHeader*>(slot); }
  RW_KERNEL_CODE static Vector* payload(std::byte* slot) { return reinterpret_cast<Vector*>(slot + kSignalBytes); }

  RW_KERNEL_CODE Cause await(std::uint64_t* word, std::uint64_t expected) const {
    const std::uint64_t start_ns = ops_.now_ns();
    for (std::uint32_t polls = 1;; ++polls) {
      // Pairs with the release in the peer's exchange().
      const std::uint64_t seen = ops_.load_acquire(word);
      if (seen == expected) return Cause::kNone;
      if (static_cast<std::uint32_t>(seen) == static_cast<std::uint32_t>(expected)) return Cause::kMismatch;
      if (polls % kPollsPerCheck == 0) {
        if (ops_.load_acquire(&device_comm_.record->stop) != 0) return Cause::kStopped;
        if (ops_.now_ns() - start_ns > device_comm_.timeout_ns) return Cause::kTimeout;
      }
      ops_.pause();
    }
  }

  RW_KERNEL_CODE void report(int peer, Cause cause) const {
    report_fault(ops_, device_comm_.record, &device_comm_.record->faults[index_][peer],
                 make_fault(state_.calls, kind_, cause));
  }

  M& ops_;
  const DeviceComm& device_comm_;
  ChannelState* home_;
  ChannelState state_ = {};
  std::uint32_t index_;
  int first_peer_;
  int end_peer_;
  algorithms::Collective kind_ = algorithms::Collective::kAllReduce;
  std::uint32_t signature_ = 0;
};

}  // namespace rw::gpu::kernels
