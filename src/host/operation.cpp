#include "host/operation.hpp"

#include <bit>

#include "reduce/fold.hpp"
#include "util/cache_lines.hpp"

namespace rw::host {
namespace {

/// A direct all-reduce needs no slots, so a team's chunks are only as short as noticing a failure asks.
constexpr std::size_t kWideDirectChunkBytes = 4 << 20;

/// Whether a task's chunks fill wide slots. Both ends of a message come to the same answer.
bool has_wide_chunks(const Task& task, const Tuning& tuning) {
  return task.longest_block >= Team::kMinBlockBytes && tuning.slot_bytes > tuning.chunk_bytes &&
         task.signature.collective() != algorithms::Collective::kAllToAllV;  // Its longest block differs between ranks.
}

std::size_t to_elements(std::size_t bytes, const monitor::Signature& signature) {
  return bytes >> std::countr_zero(reduce::kTypeBytes[signature.type()]);
}

}  // namespace

Tuning Tuning::of(const plan::Plan& plan, std::span<const int> members, int job_rank) {
  return {plan.slot_bytes(members), plan.chunk_bytes(members), plan.thresholds(members), plan.cpu_share(job_rank),
          plan.crowded()};
}

Workspace::Workspace(int own_rank, std::vector<Peer> all_peers, monitor::Monitor& own_monitor,
                     const SharedBuffers& own_buffers, Tuning planned)
    : rank(own_rank),
      peers(std::move(all_peers)),
      monitor(own_monitor),
      shared(own_buffers),
      scratch(planned.slot_bytes),
      operands(peers.size()),
      results(peers.size()),
      tuning(std::move(planned)),
      team(tuning.share) {
  for (int peer = 0; peer < std::ssize(peers); ++peer) {
    if (!peers[peer].collectives.link().is_mapped()) unmapped_peers.push_back(peer);
  }
}

Operation::Operation(const Task& task, std::uint64_t number, Workspace& work)
    : task_(task),
      number_(number),
      work_(work),
      schedule_(task.schedule),
      chunk_bytes_(has_wide_chunks(task, work.tuning) ? work.tuning.slot_bytes : work.tuning.chunk_bytes),
      places_(!work.unmapped_peers.empty() && may_place()),
      phase_(task.direct != nullptr ? Phase::kOffering
             : places_              ? Phase::kGranting
                                    : Phase::kSteps) {
  // A rank that is alone knows of no others, though they may be there.
  if (task.longest_block >= Team::kMinBlockBytes && work.peers.size() > 1)
    threads_ = work.team.threads_for(task.longest_block);
  if (threads_ > 1 && !algorithms::traits_of(task.signature.collective()).has_op)
    threads_ = std::min(threads_, Team::max_copiers(chunk_bytes_));
  if (schedule_->has_partials) chunk_bytes_ /= widened(1);
  if (schedule_->width > 1) chunk_bytes_ = std::bit_floor(chunk_bytes_ / schedule_->width);
}

[[gnu::flatten]] bool Operation::advance(int spins) {
  spins_ = spins;
  if (work_.awaits_sources && !await_sources()) [[unlikely]]
    return false;
  if (phase_ == Phase::kGranting) give_grants();
  is_done_ = (phase_ == Phase::kSteps || negotiate()) && run_schedules() && flush() && peers_have_stayed();
  return is_done_;
}

/// Offers our buffers to every peer, and reads each peer's first message. A rank with ordinary buffers just starts
/// the staged schedule, so its first message is data. All who offered see that, and follow it.
bool Operation::negotiate() {
  const std::size_t size = work_.peers.size();
  const auto others = [&](auto visit) {
    for (; cursor_ < size; ++cursor_) {
      if (static_cast<int>(cursor_) != work_.rank && !visit(static_cast<int>(cursor_))) return false;
    }
    cursor_ = 0;
    return true;
  };

  const Offer offer{task_.shared_in.buffer->id, task_.shared_in.offset, task_.shared_out.buffer->id,
                    task_.shared_out.offset};
  const auto make_offer = [&](int peer) {
    if (!await_room(peer, false)) return false;
    channel(peer).send({task_.signature, static_cast<std::uint32_t>(number_), transport::MessageKind::kOffer}, &offer,
                       sizeof offer);
    return true;
  };
  if (phase_ == Phase::kOffering && !others(make_offer)) return false;
  phase_ = Phase::kHearingOffers;

  bool declined = false;
  const auto hear_offer = [&](int peer) {
    const transport::Envelope* envelope = await_envelope(peer, task_.signature, {});
    declined = envelope != nullptr && (envelope->kind != transport::MessageKind::kOffer || !accept_offer(peer));
    return envelope != nullptr && !declined;
  };
  if (others(hear_offer)) {
    schedule_ = task_.direct;
    if (has_wide_chunks(task_, work_.tuning)) chunk_bytes_ = kWideDirectChunkBytes;
  } else if (!declined) {
    return false;
  }
  cursor_ = 0;
  phase_ = Phase::kSteps;
  return true;
}

/// Only an offer from the same rw_alloc calls as ours will do: those we are sure not to have freed, and every rank
/// comes to the same answer.
bool Operation::accept_offer(int peer) {
  Offer offer{};
  std::memcpy(&offer, channel(peer).payload(sizeof offer), sizeof offer);
  const auto find = [&](const SharedBuffer& ours, std::uint64_t id, std::size_t offset) -> std::byte* {
    const Mapping& theirs = ours.of_rank[peer];
    const bool fits = offset <= theirs.size() && task_.in_blocks.total <= theirs.size() - offset;
    return id == ours.id && fits ? theirs.data() + offset : nullptr;
  };
  Workspace::Peer& buffers = work_.peers[peer];
  buffers.input = find(*task_.shared_in.buffer, offer.in_id, offer.in_offset);
  buffers.output = find(*task_.shared_out.buffer, offer.out_id, offer.out_offset);
  return buffers.input != nullptr && buffers.output != nullptr;
}

/// A peer that holds our offer may be stopped, and resume at any time. Its mapping cannot be revoked, so it keeps the
/// pages, and the caller gets copies at the same addresses.
[[gnu::cold]] void Operation::withdraw_offer() {
  const bool has_offered = phase_ != Phase::kOffering || cursor_ != 0;
  const bool was_declined = phase_ == Phase::kSteps && schedule_ != task_.direct;
  if (!has_offered || was_declined) return;
  phase_ = Phase::kOffering;
  cursor_ = 0;
  for (Workspace::Peer& peer : work_.peers) peer.collectives.abandon(number_);
  task_.shared_in.buffer->of_rank[work_.rank].unshare({task_.in, task_.in_blocks.total});
  task_.shared_out.buffer->of_rank[work_.rank].unshare({task_.out, task_.out_blocks.total});
}

/// What we read from a peer counts only if the peer was still in the call. If not, its failure is on the way to us.
bool Operation::peers_have_stayed() {
  if (schedule_ != task_.direct) return true;
  for (int peer = 0; peer < std::ssize(work_.peers); ++peer) {
    if (!await(peer, false, [&] { return !channel(peer).has_peer_abandoned(number_); })) return false;
  }
  return true;
}

bool Operation::run_schedules() {
  while (run_rounds()) {
    if (!schedule_->sequel) return true;
    schedule_ = schedule_->sequel.get();
    position_ = 0;
  }
  return false;
}

bool Operation::run_rounds() {
  const std::span<const algorithms::Step> steps = schedule_->steps;
  const std::size_t lag_bytes = task_.longest_block > chunk_bytes_ ? chunk_bytes_ : 0;
  const std::size_t last_position = task_.longest_block + schedule_->depth() * lag_bytes;
  for (; position_ < last_position || position_ == 0; position_ += chunk_bytes_, cursor_ = 0) {
    for (; cursor_ < steps.size(); ++cursor_) {
      const algorithms::Step& step = steps[cursor_];
      const std::size_t behind = step.lag * lag_bytes;
      if (position_ < behind) break;
      const std::size_t offset = position_ - behind;
      const Blocks& blocks = step.measure.place == algorithms::Place::kInput ? task_.in_blocks : task_.out_blocks;
      const std::size_t block_bytes = blocks[step.measure.block].bytes;
      if (offset != 0 && offset >= block_bytes) continue;
      if (!run_step(step, {offset, std::min(chunk_bytes_, block_bytes - offset), block_bytes})) return false;
      ++work_.steps_done;
    }
  }
  return true;
}

bool Operation::run_step(const algorithms::Step& step, const Chunk& chunk) {
  const auto span_of = [&](const algorithms::Range& range) -> std::span<std::byte> {
    if (range.place == algorithms::Place::kNothing) return {};
    return {address(range, chunk), step.partial ? widened(chunk.bytes) : chunk.bytes * step.width};
  };
  switch (step.action) {
    case algorithms::Action::kSend:
    case algorithms::Action::kSendKeepSlot: {
      if (!await_room(step.peer, chunk.offset >= transport::Channel::kSlots * chunk_bytes_)) return false;
      std::span<std::byte> from = span_of(step.from);
      if (team_copies(step.peer)) [[unlikely]] {
        work_.team.copy(threads_, {channel(step.peer).next_payload(from.size()), from.size()}, from.data());
        from = {};
      }
      const transport::Envelope envelope{message_signature(chunk.block_bytes), static_cast<std::uint32_t>(number_)};
      if (places_ && step.action == algorithms::Action::kSend) return place(step, chunk, envelope, from);
      channel(step.peer).send(envelope, from.data(), from.size());
      if (step.action == algorithms::Action::kSendKeepSlot) channel(step.peer).expect_reply();
      return true;
    }
    case algorithms::Action::kReceive: {
      if (leader_ != nullptr && leader_->position_ < position_ + chunk_bytes_ && !leader_->is_done_) {
        awaited_peer_ = leader_->schedule_->steps.front().peer;
        needs_matching_call_ = false;
        return false;
      }
      std::span<std::byte> to = span_of(step.to);
      if (!await_data(step.peer, chunk, to)) return false;
      if (team_copies(step.peer)) [[unlikely]] {
        work_.team.copy(threads_, to, channel(step.peer).payload(to.size()),
                        claiming_pays() ? Team::Source::kClaim : Team::Source::kOwn);
        to = {};
      }
      channel(step.peer).take(to, work_.tuning.thresholds.max_claimed_copy_bytes);
      return true;
    }
    case algorithms::Action::kReceiveReply: {
      const std::span<std::byte> to = span_of(step.to);
      if (!team_copies(step.peer)) [[likely]]
        return await(step.peer, true, [&] { return channel(step.peer).collect(to); });
      const std::byte* reply = channel(step.peer).reply_payload(to.size());
      if (!await(step.peer, true, [&] { return channel(step.peer).collect({}); })) return false;
      work_.team.copy(threads_, to, reply, claiming_pays() ? Team::Source::kLeave : Team::Source::kOwn);
      return true;
    }
    case algorithms::Action::kCopy: {
      const std::byte* from = address(step.from, chunk);
      std::byte* to = address(step.to, chunk);
      if (from == to || chunk.bytes == 0) return true;
      if (threads_ > 1) {
        work_.team.copy(threads_, {to, chunk.bytes}, from);
      } else {
        std::memcpy(to, from, chunk.bytes);
      }
      return true;
    }
    case algorithms::Action::kFold: return run_fold(step, chunk);
  }
  return false;
}

bool Operation::run_fold(const algorithms::Step& step, const Chunk& chunk) {
  const std::size_t operand_count = step.operands.size();
  const auto operand_bytes = [&](std::size_t i) { return i == 0 && step.resumes ? widened(chunk.bytes) : chunk.bytes; };
  const std::byte** const operands = work_.operands.data();
  std::byte** const results = work_.results.data();
  std::size_t result_count = 0;

  for (const algorithms::Range& result : step.results) results[result_count++] = address(result, chunk);
  for (std::size_t i = 0; i < operand_count; ++i) {
    const algorithms::Range& operand = step.operands[i];
    if (operand.place != algorithms::Place::kInbox) {
      operands[i] = address(operand, chunk);
      if (operand.place == algorithms::Place::kPeerInput) prefetch(operands[i], chunk.bytes);
      continue;
    }
    if (!await_data(operand.peer, chunk, {})) return false;
    std::byte* payload = channel(operand.peer).payload(operand_bytes(i));
    operands[i] = payload;
    const bool is_overwritten = step.replies && channel(operand.peer).link().is_mapped();
    if (is_overwritten) results[result_count++] = payload;
    if (is_overwritten && chunk.bytes <= work_.tuning.thresholds.max_owned_bytes) {
      prefetch_to_own(payload, chunk.bytes);
    } else {
      prefetch(payload, chunk.bytes);
    }
  }

  const reduce::Fold fold{.operands = {operands, operand_count},
                          .results = {results, result_count},
                          .count = to_elements(chunk.bytes, task_.signature),
                          .ranks = static_cast<int>(work_.peers.size()),
                          .resumes = step.resumes,
                          .finishes = !step.partial};
  const bool is_in_team = threads_ > 1 && Team::can_fold(fold);
  if (is_in_team) [[unlikely]] {
    fold_in_team(step, fold);
  } else {
    reduce::fold(task_.signature.type(), task_.signature.op(), fold);
  }

  for (std::size_t i = 0; i < operand_count; ++i) {
    const algorithms::Range& operand = step.operands[i];
    if (claims(operand) && !is_in_team) claim_unchanged(operands[i], chunk.bytes);
    if (operand.place != algorithms::Place::kInbox) continue;
    if (step.replies) {
      channel(operand.peer).reply(results[0], chunk.bytes);
    } else {
      channel(operand.peer).release(is_in_team ? 0 : operand_bytes(i));
    }
  }
  return true;
}

/// Each thread claims what it has read, so nothing is left for Channel::release to claim.
[[gnu::noinline]] void Operation::fold_in_team(const algorithms::Step& step, const reduce::Fold& fold) {
  std::uint64_t claimed = 0;
  for (std::size_t i = 0; i < step.operands.size(); ++i) {
    const algorithms::Range& operand = step.operands[i];
    const bool frees_slot = operand.place == algorithms::Place::kInbox && !step.replies && team_copies(operand.peer);
    if (claims(operand) || (frees_slot && claiming_pays())) claimed |= std::uint64_t{1} << i;
  }
  work_.team.fold(threads_, task_.signature.type(), task_.signature.op(), fold, claimed);
}

/// Whether to claim a peer's input once it is read. No other rank reads this slice during the call.
bool Operation::claims(const algorithms::Range& operand) const {
  return operand.place == algorithms::Place::kPeerInput &&
         task_.in_blocks.total <= work_.tuning.thresholds.max_claimed_bytes;
}

/// Nobody drives the links between calls, so nothing that this operation put may be left waiting in them.
bool Operation::flush() {
  const algorithms::Collective collective = task_.signature.collective();
  if (places_ && collective != algorithms::Collective::kRecv && !await_sources()) return false;
  if (algorithms::is_point_to_point(collective)) {
    const int peer = schedule_->steps.front().peer;
    return await(peer, false, [&] {
      return collective == algorithms::Collective::kSend ? channel(peer).flush_messages()
                                                         : channel(peer).flush_answers();
    });
  }
  return std::all_of(work_.unmapped_peers.begin(), work_.unmapped_peers.end(), [&](int peer) {
    return await(peer, false, [&] { return channel(peer).flush_messages() && channel(peer).flush_answers(); });
  });
}

/// A ring that is full of this very call empties only when the peer makes the matching call.
bool Operation::await_room(int peer, bool after_full_ring) {
  return await(peer, after_full_ring, [&] { return channel(peer).can_send(); });
}

const transport::Envelope* Operation::await_envelope(int peer, const monitor::Signature& expected,
                                                     std::span<std::byte> destination) {
  const transport::Envelope* envelope = nullptr;
  // A message from another call means that some earlier call differed. The monitors find out which.
  const auto is_ours = [&] {
    envelope = channel(peer).peek(destination);
    return envelope != nullptr && envelope->call == static_cast<std::uint32_t>(number_);
  };
  if (!await(peer, true, is_ours)) return nullptr;
  if (envelope->signature == expected) [[likely]]
    return envelope;

  const monitor::Signature ours = expected.as(task_.signature.collective());
  work_.monitor.fail(monitor::mismatch(number_, work_.rank, ours, peer, envelope->signature, work_.monitor.numbers()));
  return nullptr;
}

/// Skips the peer's offer, which has been answered by now or was never wanted.
bool Operation::await_data(int peer, const Chunk& chunk, std::span<std::byte> destination) {
  for (;;) {
    const transport::Envelope* envelope = await_envelope(peer, message_signature(chunk.block_bytes), destination);
    if (envelope == nullptr) return false;
    if (envelope->kind != transport::MessageKind::kOffer) return true;
    channel(peer).release(sizeof(Offer));
  }
}

transport::Channel& Operation::channel(int peer) const {
  Workspace::Peer& channels = work_.peers[peer];
  return algorithms::is_point_to_point(task_.signature.collective()) ? channels.point_to_point : channels.collectives;
}

/// The signature as both ends of a message must have it.
monitor::Signature Operation::message_signature(std::size_t block_bytes) const {
  monitor::Signature signature = task_.signature;
  if (signature.collective() == algorithms::Collective::kAllToAllV)
    signature.count = to_elements(block_bytes, signature);
  return signature.collective() == algorithms::Collective::kRecv ? signature.as(algorithms::Collective::kSend)
                                                                 : signature;
}

/// Inputs come back writable, but no schedule changes them; the verifier checks that.
std::byte* Operation::address(const algorithms::Range& range, const Chunk& chunk) const {
  if (range.place == algorithms::Place::kScratch) return work_.scratch.data() + range.block * chunk.bytes;
  if (range.place == algorithms::Place::kInput || range.place == algorithms::Place::kPeerInput) {
    const std::byte* buffer = range.place == algorithms::Place::kInput ? task_.in : work_.peers[range.peer].input;
    return const_cast<std::byte*>(buffer) + task_.in_blocks[range.block].offset + chunk.offset;
  }
  std::byte* buffer = range.place == algorithms::Place::kOutput ? task_.out : work_.peers[range.peer].output;
  return buffer + task_.out_blocks[range.block].offset + chunk.offset;
}

/// The size of that many bytes of elements once they are accumulators.
std::size_t Operation::widened(std::size_t bytes) const {
  const monitor::Signature& signature = task_.signature;
  return bytes * to_elements(reduce::accumulator_bytes(signature.type(), signature.op()), signature);
}

}  // namespace rw::host
