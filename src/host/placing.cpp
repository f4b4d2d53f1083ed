// Large broadcasts, all-gathers and sends between rw_alloc buffers, which NICs carry with no copy by either CPU.
//
// These calls move bytes unchanged, so a sender knows where in the receiver's output each chunk belongs. As a call
// begins, each receiver grants its output to its senders, or says that it cannot. A sender whose bytes are registered
// waits for that word, and has the NIC write its chunks there. A message in a slot still announces each chunk, so the
// schedule, its credits and its mismatch checks are those of any other call.
//
// A sender returns only once the NIC has read its bytes. A call that fails deregisters the buffers, after which no NIC
// touches them.
#include "host/operation.hpp"
#include "reduce/types.hpp"

namespace rw::host {

/// Both ends of every message give the same answer. At this size a sender has to wait for the receiver anyway, and
/// for a credit that follows the grant. So even a grant that nobody reads has landed before the next is given.
bool Operation::may_place() const {
  using algorithms::Collective;
  const Collective kind = task_.signature.collective();
  const bool moves =
      kind == Collective::kBroadcast || kind == Collective::kAllGather || algorithms::is_point_to_point(kind);
  return moves && task_.signature.count * reduce::kTypeBytes[task_.signature.type()] >
                      transport::Channel::kSlots * work_.tuning.slot_bytes;
}

std::optional<transport::Grant> Operation::grant_for(int peer, const std::byte* start, std::size_t bytes) const {
  const SharedPlace place = work_.shared.locate(start, bytes);
  if (place.buffer == nullptr) return std::nullopt;
  std::optional<transport::Grant> grant = channel(peer).link().grant(place.buffer->registration);
  if (grant) grant->address += place.offset;
  return grant;
}

void Operation::give_grants() {
  phase_ = Phase::kSteps;
  const monitor::Call call{number_, message_signature(0)};
  for (const algorithms::Schedule* part = schedule_; part != nullptr; part = part->sequel.get()) {
    for (const algorithms::Step& step : part->steps) {
      if (step.action != algorithms::Action::kReceive || !channel(step.peer).owes_grant(number_)) continue;
      // In place, a chunk may come only after ours has left.
      channel(step.peer).give_grant(
          call, leader_ == nullptr ? grant_for(step.peer, task_.out, task_.out_blocks.total) : std::nullopt);
    }
  }
}

/// A send step, for which the channel has room.
bool Operation::place(const algorithms::Step& step, const Chunk& chunk, const transport::Envelope& envelope,
                      std::span<const std::byte> from) {
  transport::Channel& to_peer = channel(step.peer);
  const std::optional<transport::Grant> source =
      is_trailed_ || from.empty() ? std::nullopt : grant_for(step.peer, from.data(), from.size());
  if (!source) {
    to_peer.send(envelope, from.data(), from.size());
    return true;
  }
  // Nothing else would tell a receiver whose count is too small to grant that the calls differ.
  if (task_.signature.collective() == algorithms::Collective::kSend && !std::exchange(has_announced_, true)) {
    to_peer.send({envelope.signature, envelope.call, transport::MessageKind::kOffer}, nullptr, 0);
    if (!await_room(step.peer, false)) return false;
  }
  const transport::Grant* target = nullptr;
  if (!await(step.peer, true, [&] { return to_peer.has_grant({number_, envelope.signature}, target); })) return false;

  const bool is_own_block = task_.signature.collective() == algorithms::Collective::kAllGather &&
                            step.from.place == algorithms::Place::kInput;
  const Blocks& blocks = step.from.place == algorithms::Place::kInput ? task_.in_blocks : task_.out_blocks;
  const std::size_t own_start = is_own_block ? work_.rank * task_.in_blocks.total : 0;
  to_peer.place(envelope, from, &*source, target, own_start + blocks[step.from.block].offset + chunk.offset);
  return true;
}

bool Operation::await_sources() {
  const bool sends_only = task_.signature.collective() == algorithms::Collective::kSend && !work_.awaits_sources;
  for (const int peer : work_.unmapped_peers) {
    if (sends_only && peer != schedule_->steps.front().peer) continue;
    if (!await(peer, false, [&] { return channel(peer).link().has_read_sources(); })) return false;
  }
  work_.awaits_sources = false;
  return true;
}

}  // namespace rw::host
