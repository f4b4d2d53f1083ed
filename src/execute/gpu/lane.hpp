// One block's side of the protocol. A lane advances in steps: fill the outgoing slots, exchange(), read the incoming.
//
// Two slots used in turn are enough, because every rank waits for every other at every step. A rank refills the slot of
// step s for step s + 2, by when it has each peer's signal for s + 1, and a peer sends that only after reading step s.
// For the same reason a slot's signal holds either the awaited step or the one two before it, so equality is the test
// and the counter may wrap.
#pragma once

#include "execute/gpu/machine.hpp"

namespace rw::gpu {

/// The abort word is across PCIe, so a wait reads it and the clock only this often: about every 0.1 ms on a GPU.
inline constexpr std::uint32_t kPollsPerCheck = 256;

/// Makes every wait of this rank give up, and says why in `place`, one of the record's faults.
RW_KERNEL_CODE void report_fault(Machine auto& machine, FailureRecord* record, std::uint64_t* place,
                                 std::uint64_t fault) {
  machine.store_release(place, fault);
  // Pairs with the acquire in read_failure(), and publishes the fault.
  machine.store_release(&record->stop, 1);
}

/// For one thread of a kernel that has failed. It keeps the stream from going on, for as long as the host wants that.
RW_KERNEL_CODE void hold_stream(Machine auto& machine, FailureRecord* record) {
  if (machine.load_acquire(&record->hold) == 0) return;
  machine.store_release(&record->is_holding, 1);
  while (machine.load_acquire(&record->hold) != 0) machine.pause();
}

template <Machine M>
class Lane {
 public:
  /// This block's lane among all ranks.
  RW_KERNEL_CODE Lane(M& machine, const Wiring& wiring)
      : Lane(machine, wiring, machine.block(), machine.block(), 0, wiring.ranks) {}

  /// Pair lane `index` of a channel.
  RW_KERNEL_CODE static Lane of_pair(M& machine, const Wiring& wiring, TransferCall::Channel channel,
                                     std::uint32_t index) {
    const Geometry& geometry = wiring.geometry;
    const bool goes_up = channel.sends == (wiring.rank < channel.peer);
    const std::uint32_t place = (goes_up ? 0 : geometry.pair_lanes) + index;
    return {machine,      wiring,          geometry.lanes + place, geometry.lane_states(channel.peer) + place,
            channel.peer, channel.peer + 1};
  }

  /// Runs `body()` with the lane to itself, and stores the progress for the next launch. All threads of the block call
  /// it.
  RW_KERNEL_CODE void use(auto body) {
    const bool is_first = machine_.thread() == 0;
    // Pairs with the unlock below, and protects the state and the slots.
    const bool is_ours = machine_.barrier_and(!is_first || machine_.try_lock(&home_->is_taken));
    if (is_ours) {
      state_ = {home_->calls, home_->steps, home_->failed, 1};
      if (!failed()) body();
      machine_.barrier();  // Brings every thread's reads, of the state and of the last slots, before the unlock.
    }
    if (!is_first) return;
    if (is_ours) {
      home_->calls = state_.calls;
      home_->steps = state_.steps;
      home_->failed = state_.failed;
      machine_.unlock(&home_->is_taken);
    } else {
      report(wiring_.rank, Cause::kOverlap);
    }
    if (!is_ours || failed()) hold_stream(machine_, wiring_.record);
  }

  /// Counts a call. The count goes into the signature, so that a rank that skipped a call cannot match the next.
  RW_KERNEL_CODE void begin(Collective kind, std::uint32_t signature) {
    kind_ = kind;
    signature_ = signature + static_cast<std::uint32_t>(++state_.calls);
  }

  RW_KERNEL_CODE std::uint64_t calls() const { return state_.calls; }

  /// A lane that has failed is out of step with its peers, and stays silent for good.
  RW_KERNEL_CODE bool failed() const { return state_.failed != 0; }

  /// Where to put what the next exchange() hands to `peer`.
  RW_KERNEL_CODE Vector* outgoing(int peer) const { return payload(slot(wiring_.outbox[peer], state_.steps + 1)); }

  /// What the last exchange() brought from `peer`.
  RW_KERNEL_CODE const Vector* incoming(int peer) const { return payload(slot(wiring_.inbox[peer], state_.steps)); }

  /// Signals every peer and waits for every peer. `filled(peer)` is the number of vectors that were put for it. All
  /// threads of the block call it, and all get the same answer.
  RW_KERNEL_CODE bool exchange(auto filled) {
    const std::uint32_t step = ++state_.steps;
    const std::uint64_t expected = std::uint64_t{signature_} << 32 | step;

    machine_.barrier();  // Brings every thread's writes, and its reads of the last step, before the releases.
    for (int peer = first_peer_ + machine_.thread(); peer < end_peer_; peer += machine_.threads()) {
      if (peer == wiring_.rank) continue;
      SlotHeader* const out = header(slot(wiring_.outbox[peer], step));
      if ((wiring_.proxied >> peer & 1U) != 0) {
        out->lane = index_;
        out->vectors = filled(peer);
      }
      // Pairs with the acquire in the peer's await(), or in the proxy, and publishes the slot.
      machine_.store_release(&out->signal, expected);
    }

    bool arrived = true;
    for (int peer = first_peer_ + machine_.thread(); peer < end_peer_; peer += machine_.threads()) {
      if (peer == wiring_.rank) continue;
      const Cause cause = await(&header(slot(wiring_.inbox[peer], step))->signal, expected);
      if (cause != Cause::kNone) {
        report(peer, cause);
        arrived = false;
      }
    }
    state_.failed = !machine_.barrier_and(arrived);  // Brings the acquires before every thread's reads.
    return !failed();
  }

  /// Ends the lane over a difference that all threads have found in what `peer` sent.
  RW_KERNEL_CODE void refuse(int peer) {
    if (machine_.thread() == 0) report(peer, Cause::kMismatch);
    state_.failed = 1;
  }

 private:
  RW_KERNEL_CODE Lane(M& machine, const Wiring& wiring, std::uint32_t index, std::size_t state, int first_peer,
                      int end_peer)
      : machine_(machine),
        wiring_(wiring),
        home_(wiring.lanes + state),
        index_(index),
        first_peer_(first_peer),
        end_peer_(end_peer) {}

  RW_KERNEL_CODE std::byte* slot(std::byte* mailbox, std::uint32_t step) const {
    return mailbox + wiring_.geometry.slot_offset(index_, step);
  }
  RW_KERNEL_CODE static SlotHeader* header(std::byte* slot) { return reinterpret_cast<SlotHeader*>(slot); }
  RW_KERNEL_CODE static Vector* payload(std::byte* slot) { return reinterpret_cast<Vector*>(slot + kSignalBytes); }

  RW_KERNEL_CODE Cause await(std::uint64_t* word, std::uint64_t expected) const {
    const std::uint64_t start_ns = machine_.now_ns();
    for (std::uint32_t polls = 1;; ++polls) {
      // Pairs with the release in the peer's exchange().
      const std::uint64_t seen = machine_.load_acquire(word);
      if (seen == expected) return Cause::kNone;
      if (static_cast<std::uint32_t>(seen) == static_cast<std::uint32_t>(expected)) return Cause::kMismatch;
      if (polls % kPollsPerCheck == 0) {
        if (machine_.load_acquire(&wiring_.record->stop) != 0) return Cause::kStopped;
        if (machine_.now_ns() - start_ns > wiring_.timeout_ns) return Cause::kTimeout;
      }
      machine_.pause();
    }
  }

  RW_KERNEL_CODE void report(int peer, Cause cause) const {
    report_fault(machine_, wiring_.record, &wiring_.record->faults[index_][peer],
                 make_fault(state_.calls, kind_, cause));
  }

  M& machine_;
  const Wiring& wiring_;
  LaneState* home_;
  LaneState state_ = {};
  std::uint32_t index_;
  int first_peer_;
  int end_peer_;
  Collective kind_ = Collective::kAllReduce;
  std::uint32_t signature_ = 0;
};

}  // namespace rw::gpu
