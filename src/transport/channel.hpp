// Ordered messages over any link.
//
// Each direction has a ring of slots in the receiver's arena. Message n goes to slot n % kSlots with signal n, so a
// slot's stale contents never look new. The sender reuses a slot only after a *credit* says that it has been read. A
// credit travels alone once half of the ring is owed. On the collectives' channel it also rides, as 16 bits, on
// messages going the other way. A point-to-point message may lie unread for so long that those bits would be ambiguous.
//
// A message may expect a *reply* of the same length. A reply needs no credit, because the message's sender keeps a
// place for it, and is itself a credit.
//
// On a link that places, the receiver of a call's messages may *grant* the sender its own buffer. The grant has a place
// beside the ring, and the call's number as its signal.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>

#include "monitor/call.hpp"
#include "transport/link.hpp"
#include "util/memory.hpp"

namespace rw::transport {

/// Sends and receives have their own channel, so that they never queue behind a collective or the reverse.
enum class ChannelKind : std::uint8_t { kCollective, kPointToPoint };

enum class MessageKind : std::uint16_t {
  kData,
  kOffer,
  kPlaced,  ///< Its payload went to the memory that the receiver granted, and not to the slot.
};

/// Travels as the note of a message's signal.
struct Envelope {
  monitor::Signature signature = {};
  std::uint32_t call = 0;  ///< The low bits of the call's number.
  MessageKind kind = MessageKind::kData;
  std::uint16_t credit = 0;  ///< The low bits of the number of messages that the sender has read.
};

static_assert(sizeof(Envelope) == sizeof(Put::note));

class Channel {
 public:
  static constexpr std::uint64_t kSlots = 8;

  /// How many messages a sender is sure to be able to send before the receiver reads one.
  static constexpr std::uint64_t kSureWindow = kSlots / 2 + 1;

  /// The arena holds both channels' credits, both channels' slots, the places for replies on the collectives' one, and
  /// both channels' grants.
  static constexpr std::size_t arena_bytes(std::size_t slot_bytes) {
    return kCreditsBytes + 3 * ring_bytes(slot_bytes) + 2 * kGrantBytes;
  }

  Channel(Link& link, ChannelKind kind, std::size_t slot_bytes)
      : link_(&link),
        stride_(slot_bytes + kSlotOverheadBytes),
        credit_offset_(static_cast<std::size_t>(kind) * kCreditsBytes / 2),
        slots_offset_(kCreditsBytes + static_cast<std::size_t>(kind) * ring_bytes(slot_bytes)),
        replies_offset_(kCreditsBytes + 2 * ring_bytes(slot_bytes)),
        grant_offset_(replies_offset_ + ring_bytes(slot_bytes) + static_cast<std::size_t>(kind) * kGrantBytes),
        credits_ride_(kind == ChannelKind::kCollective) {}

  Link& link() const { return *link_; }

  // ---- Sending ----

  bool can_send() {
    if (has_room()) [[likely]]
      return true;
    if (!link_->is_mapped()) link_->progress(nullptr);
    // A credit for more than was sent has only partly landed.
    if (const std::uint64_t credit = link_->signal(credit_offset_); credit <= sent_)
      credited_ = std::max(credited_, credit);
    // A credit that rides is not sent again, and its message may be one that we read only after this send.
    for (std::uint64_t unread = read_ + 1; !has_room() && link_->signal(slot_offset(unread)) == unread; ++unread)
      take_credit(unread);
    return has_room();
  }

  /// Requires can_send().
  [[gnu::always_inline]] void send(const Envelope& envelope, const void* payload, std::size_t bytes) {
    link_->put(next_message(envelope, payload, bytes));
    sent_to_backlog_ = !link_->is_flushed();
  }

  /// The same, from the memory of `source` unless that is null. With a `target`, the payload lands `offset` bytes into
  /// that. See Link::place.
  void place(Envelope envelope, std::span<const std::byte> payload, const Grant* source, const Grant* target,
             std::size_t offset) {
    if (target != nullptr) envelope.kind = MessageKind::kPlaced;
    Put put = next_message(envelope, payload.data(), payload.size());
    if (target != nullptr) put.offset = offset;
    link_->place(put, source, target);
    sent_to_backlog_ = !link_->is_flushed();
  }

  /// Whether the peer has said where this call's payloads are to go. If so, `grant` is that place, or null for the
  /// slots. It is also null if the peer's call differs, which the first message then shows it.
  bool has_grant(const monitor::Call& call, const Grant*& grant) {
    if (!has_arrived(grant_offset_, call.number, {})) return false;
    const std::byte* const place = link_->arena().data() + grant_offset_;
    const auto* const envelope = reinterpret_cast<const Envelope*>(place + kEnvelopeOffset);
    const bool holds = envelope->kind == MessageKind::kPlaced && envelope->signature == call.signature;
    grant = holds ? reinterpret_cast<const Grant*>(place + Put::kSignalBytes) : nullptr;
    return true;
  }

  /// For a sender that is about to wait anyway: fetches the cache lines for a next message of this length.
  /// Requires a mapped link.
  void prepare_next(std::size_t bytes) {
    if (bytes > kSmallPayloadBytes || !has_room()) return;
    claim(next_payload(1), 1);  // The signal's line.
    if (bytes > kTinyPayloadBytes) claim(next_payload(bytes), bytes);
  }

  /// On a mapped link, where the next message's payload goes, and where the oldest outstanding reply will lie. A caller
  /// that copies by itself then sends, or collects, no bytes. A collected reply stays until the next send.
  std::byte* next_payload(std::size_t bytes) const { return sent_payload(sent_ + 1, bytes); }
  std::byte* reply_payload(std::size_t bytes) const { return sent_payload(sent_ - loans_ + 1, bytes); }

  /// The message just sent expects a reply. Until all replies are collected, every further message must expect one too.
  void expect_reply() { ++loans_; }

  /// Copies the oldest outstanding reply, if it has arrived.
  bool collect(std::span<std::byte> to) {
    const std::uint64_t loan = sent_ - loans_ + 1;
    const std::size_t place = replies_offset_ + loan % kSlots * stride_;
    if (!has_arrived(place, loan, to)) return false;
    const std::byte* slot =
        link_->is_mapped() ? link_->peer_arena() + slot_offset(loan) : link_->arena().data() + place;
    deliver(slot, to);
    credited_ = std::max(credited_, loan);
    --loans_;
    return true;
  }

  // ---- Receiving ----

  bool owes_grant(std::uint64_t call) const { return granted_call_ != call && link_->may_place(); }

  /// Tells the peer where this call's payloads are to go; with no `grant`, to the slots. The last grant must have
  /// landed.
  void give_grant(const monitor::Call& call, const std::optional<Grant>& grant) {
    granted_call_ = call.number;
    const Envelope envelope{call.signature, 0, grant ? MessageKind::kPlaced : MessageKind::kData};
    link_->put({grant_offset_, call.number, std::bit_cast<decltype(Put::note)>(envelope),
                grant_offset_ + Put::kSignalBytes, grant ? &*grant : nullptr, grant ? sizeof(Grant) : 0});
    answered_to_backlog_ = !link_->is_flushed();
  }

  /// The next message's envelope, or null if it has not arrived. If the payload will be copied to some place, saying
  /// so in `destination` may save that copy.
  const Envelope* peek(std::span<std::byte> destination = {}) {
    const std::size_t slot = slot_offset(read_ + 1);
    if (!has_arrived(slot, read_ + 1, destination)) return nullptr;
    return reinterpret_cast<const Envelope*>(link_->arena().data() + slot + kEnvelopeOffset);
  }

  /// Where the payload of the peeked message lies.
  std::byte* payload(std::size_t bytes) const { return next_slot() + payload_offset(bytes); }

  /// Copies the peeked message's payload out and releases it.
  void take(std::span<std::byte> to, std::size_t max_claimed_bytes = SIZE_MAX) {
    const auto* const envelope = reinterpret_cast<const Envelope*>(next_slot() + kEnvelopeOffset);
    if (envelope->kind != MessageKind::kPlaced) deliver(next_slot(), to);
    release(to.size() <= max_claimed_bytes ? to.size() : 0);
  }

  /// Gives the peeked message's slot back to the sender.
  void release(std::size_t bytes) {
    if (link_->is_mapped() && bytes > kSmallPayloadBytes && claiming_pays()) claim(payload(bytes), bytes);
    finish_reading();
    if (read_ - read_credited_ < kSlots / 2) return;
    read_credited_ = read_;
    link_->put({credit_offset_, read_});
    answered_to_backlog_ = !link_->is_flushed();
  }

  /// Replies to the peeked message. On a mapped link the result must already have been written over payload().
  void reply(const std::byte* result, std::size_t bytes) {
    finish_reading();
    read_credited_ = read_;
    const std::size_t place = replies_offset_ + read_ % kSlots * stride_;
    link_->put({place, read_, {}, place + payload_offset(bytes), result, link_->is_mapped() ? 0 : bytes});
    answered_to_backlog_ = !link_->is_flushed();
  }

  // ---- Finishing ----

  /// Tells a peer that may still be working on our buffers that we have given the call up.
  void abandon(std::uint64_t call) { link_->put({kAbandonedOffset, call}); }
  bool has_peer_abandoned(std::uint64_t call) const { return link_->signal(kAbandonedOffset) == call; }

  /// Drives the link, and tells whether our messages, or our credits and replies, have left it.
  bool flush_messages() { return flush(sent_to_backlog_); }
  bool flush_answers() { return flush(answered_to_backlog_); }

 private:
  // A slot: the signal, the envelope and a tiny payload share one cache line; a larger payload starts on the next.
  static constexpr std::size_t kEnvelopeOffset = sizeof(std::uint64_t);
  static constexpr std::size_t kTinyPayloadOffset = Put::kSignalBytes;
  /// Two cache lines, because CPUs fetch them in pairs.
  static constexpr std::size_t kSlotOverheadBytes = 2 * kCacheLineBytes;
  static constexpr std::size_t kCreditsBytes = 2 * kSlotOverheadBytes;
  static constexpr std::size_t kAbandonedOffset = kCacheLineBytes;  ///< Between the credits, on a line of its own.
  static constexpr std::size_t kGrantBytes = round_up(Put::kSignalBytes + sizeof(Grant), kCacheLineBytes);
  static constexpr std::size_t kTinyPayloadBytes = kCacheLineBytes - kTinyPayloadOffset;
  /// Up to here a sender may claim a slot's cache lines ahead of time; above, the receiver does after reading them.
  static constexpr std::size_t kSmallPayloadBytes = 2048;

  static constexpr std::size_t ring_bytes(std::size_t slot_bytes) { return kSlots * (slot_bytes + kSlotOverheadBytes); }
  static constexpr std::size_t payload_offset(std::size_t bytes) {
    return bytes <= kTinyPayloadBytes ? kTinyPayloadOffset : kCacheLineBytes;
  }

  /// Writes to each line of a free slot, so that one cache holds it and not two.
  static void claim(std::byte* payload, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += kCacheLineBytes) payload[at] = std::byte{0};
  }

  std::size_t slot_offset(std::uint64_t message) const { return slots_offset_ + message % kSlots * stride_; }
  std::byte* next_slot() const { return link_->arena().data() + slot_offset(read_ + 1); }
  std::byte* sent_payload(std::uint64_t message, std::size_t bytes) const {
    return link_->peer_arena() + slot_offset(message) + payload_offset(bytes);
  }
  bool has_room() const { return sent_ - credited_ < kSlots && link_->is_flushed(); }

  [[gnu::always_inline]] Put next_message(const Envelope& envelope, const void* payload, std::size_t bytes) {
    const std::uint64_t call_kind_credit =
        envelope.call | std::uint64_t{static_cast<std::uint16_t>(envelope.kind)} << 32 | read_ << 48;
    if (credits_ride_) read_credited_ = read_;
    const std::size_t slot = slot_offset(++sent_);
    return {slot,
            sent_,
            {envelope.signature.count, envelope.signature.details, call_kind_credit},
            slot + payload_offset(bytes),
            payload,
            bytes};
  }

  bool has_arrived(std::size_t signal_offset, std::uint64_t message, std::span<std::byte> destination) {
    if (link_->signal(signal_offset) == message) return true;
    if (link_->is_mapped()) return false;
    Awaited awaited{signal_offset, destination};
    link_->progress(&awaited);
    delivered_ = delivered_ || awaited.delivered;
    return link_->signal(signal_offset) == message;
  }

  void deliver(const std::byte* slot, std::span<std::byte> to) {
    if (std::exchange(delivered_, false) || to.empty()) return;
    const std::byte* from = slot + payload_offset(to.size());
    if (link_->is_mapped() && to.size() > kSmallPayloadBytes && !claiming_pays())
      return copy_and_own(to.data(), from, to.size());
    std::memcpy(to.data(), from, to.size());
  }

  bool flush(bool& is_in_backlog) {
    if (is_in_backlog) link_->progress(nullptr);
    is_in_backlog = is_in_backlog && !link_->is_flushed();
    return !is_in_backlog;
  }

  void finish_reading() { take_credit(++read_); }

  void take_credit(std::uint64_t message) {
    const auto* envelope =
        reinterpret_cast<const Envelope*>(link_->arena().data() + slot_offset(message) + kEnvelopeOffset);
    // A credit that travelled alone may have overtaken this one, which then seems to cover more than was sent.
    const auto fresh = static_cast<std::uint16_t>(envelope->credit - credited_);
    if (credits_ride_ && fresh <= sent_ - credited_) credited_ += fresh;
  }

  Link* link_;
  std::size_t stride_;
  std::size_t credit_offset_;
  std::size_t slots_offset_;
  std::size_t replies_offset_;
  std::size_t grant_offset_;
  bool credits_ride_;

  std::uint64_t sent_ = 0;
  std::uint64_t credited_ = 0;
  std::uint64_t loans_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t read_credited_ = 0;
  std::uint64_t granted_call_ = 0;
  bool sent_to_backlog_ = false;
  bool answered_to_backlog_ = false;
  bool delivered_ = false;  ///< The link is putting the awaited payload at its destination by itself.
};

}  // namespace rw::transport
