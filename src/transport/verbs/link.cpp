#include "transport/verbs/link.hpp"

#include <sys/mman.h>

#include <thread>

namespace rw::transport::verbs {

std::unique_ptr<VerbsLink> VerbsLink::take_over(const std::shared_ptr<Arena>& arena, const Streams& streams,
                                                bool lands_in_order) {
  std::vector<std::shared_ptr<VerbsStream>> rails;
  bool is_registered = true;
  for (const std::shared_ptr<Stream>& stream : streams) {
    const auto rail = std::dynamic_pointer_cast<VerbsStream>(stream);
    is_registered = is_registered && rail && rail->endpoint().arena && rail->peer().arena;
    if (rail) rails.push_back(rail);
  }
  if (is_registered) return std::make_unique<VerbsLink>(arena, rails, lands_in_order);
  for (const std::shared_ptr<VerbsStream>& rail : rails) rail->release_arena();
  return nullptr;
}

VerbsLink::VerbsLink(std::shared_ptr<Arena> arena, const std::vector<std::shared_ptr<VerbsStream>>& streams,
                     bool lands_in_order)
    : Link(arena->bytes(), nullptr), arena_(std::move(arena)), lands_in_order_(lands_in_order) {
  static_assert(sizeof(Header) == kCacheLineBytes && kMaxDescribed * sizeof(Header) <= Arena::kDescriptionBytes);
  for (const std::shared_ptr<VerbsStream>& stream : streams) {
    QueuePair& pair = stream->queue_pair();
    rails_.push_back({stream, &pair, stream->arena_regions().staging->lkey, *stream->peer().arena, pair.posted()});
  }
  retire();
}

// ---- Sending ----

void VerbsLink::place(const Put& put, const Grant* source, const Grant* target) {
  if (peer_has_gone_) return;
  if (!backlog_.empty() || !try_post(put, source, target)) [[unlikely]] {
    Waiting& waiting = backlog_.emplace_back(Waiting{put, {}, {}, {}});
    if (target != nullptr) waiting.target = *target;
    if (source != nullptr) {
      waiting.source = *source;
    } else {
      const auto* bytes = static_cast<const std::byte*>(put.data);
      waiting.bytes.assign(bytes, bytes + put.bytes);
      waiting.put.data = waiting.bytes.data();
    }
    flushed_ = false;
  }
}

bool VerbsLink::try_post(const Put& put, const Grant* source, const Grant* target) {
  const auto has_room = [&] { return puts_posted_ - puts_retired_ < kMaxPosted; };
  const std::size_t staged_bytes = sizeof(Header) + (source != nullptr ? 0 : put.bytes);
  std::byte* staged = has_room() ? stage(staged_bytes) : nullptr;
  if (staged == nullptr) {
    retire();
    if (staged = has_room() ? stage(staged_bytes) : nullptr; staged == nullptr) return false;
  }

  const Striping striping(put.bytes, rails_.size());
  const bool is_described = striping.stripes > 1 || !lands_in_order_;
  const Header* const header = new (staged) Header{put.signal, put.note, put.signal_offset, striping.stripes, {}};
  order_for_device();  // A credit must not overtake our reads of the slot that it frees.
  // Neighbouring slots lie whole pages and 128 bytes apart, so they take turns on the rails.
  const std::size_t first = is_described ? stripes_sent_ : put.signal_offset % 4096 / 128;
  if (is_described) stripes_sent_ += striping.stripes;
  for (std::size_t k = 0; k < striping.stripes; ++k) {
    const std::size_t index = (first + k) % rails_.size();
    const Rail& rail = rails_[index];
    const auto [offset, bytes] = striping[k];
    std::array<QueuePair::Write, QueuePair::kMaxChain> chain;
    std::size_t writes = 0;
    const auto add_from_header = [&](const auto& part, std::size_t to) {
      chain[writes++] = {&part, rail.staging_key, sizeof part, rail.peer_arena.address + to, rail.peer_arena.key};
    };
    if (bytes != 0) {
      const std::byte* from = static_cast<const std::byte*>(put.data) + offset;
      // A stripe at a time, so that one is on the wire while the next is copied.
      if (source == nullptr) from = static_cast<std::byte*>(std::memcpy(staged + sizeof(Header) + offset, from, bytes));
      chain[writes++] = {from, source != nullptr ? source->keys[index].local : rail.staging_key, bytes,
                         (target != nullptr ? target->address : rail.peer_arena.address) + put.offset + offset,
                         target != nullptr ? target->keys[index].remote : rail.peer_arena.key};
    }
    if (!is_described) {
      if (put.has_note) add_from_header(header->note, put.signal_offset + sizeof put.signal);
      add_from_header(header->signal, put.signal_offset);
    } else if (k == 0) {
      add_from_header(*header, description_offset(described_sent_++));
    } else {
      chain[writes++] = {};  // Switches route a write with immediate data in order, so it should carry little.
    }
    rail.pair->post(std::span(chain).first(writes), is_described ? std::optional(VerbsStream::kStripe) : std::nullopt);
  }
  posted_[puts_posted_++ % kMaxPosted] = {staged_, first, striping.stripes};
  if (source != nullptr) last_unstaged_ = puts_posted_;
  retire();  // after the post, where it delays nothing
  return true;
}

/// Null if the ring has no such room in one piece.
std::byte* VerbsLink::stage(std::size_t bytes) {
  const std::span<std::byte> ring = arena_->staging();
  // An empty ring starts again at its first lines, which are still in the cache.
  if (staged_ == freed_) staged_ = freed_ = 0;
  const bool wraps = staged_ % ring.size() + bytes > ring.size();
  const std::uint64_t start = wraps ? round_up(staged_, ring.size()) : staged_;
  const std::uint64_t end = round_up(start + bytes, kCacheLineBytes);
  if (end - freed_ > ring.size()) return nullptr;
  staged_ = end;
  return ring.data() + start % ring.size();
}

/// Frees what the oldest complete puts have staged.
void VerbsLink::retire() {
  if (has_rings_) [[unlikely]] {
    has_rings_ = std::ranges::any_of(rails_, [](const Rail& rail) { return rail.pair->reap() < rail.retired; });
    if (has_rings_) return;
    for (const Rail& rail : rails_) rail.stream->release_rings();
  }
  for (; puts_retired_ < puts_posted_; ++puts_retired_) {
    const Posted& oldest = posted_[puts_retired_ % kMaxPosted];
    for (std::size_t k = 0; k < oldest.stripes; ++k) {
      const Rail& rail = rail_at(oldest.first + k);
      if (rail.pair->completed() <= rail.retired && rail.pair->reap() <= rail.retired) return;
    }
    for (std::size_t k = 0; k < oldest.stripes; ++k) ++rail_at(oldest.first + k).retired;
    freed_ = oldest.staging_end;
  }
}

std::optional<Grant> VerbsLink::grant(Registration& memory) {
  Grant grant{reinterpret_cast<std::uintptr_t>(memory.bytes().data())};
  for (std::size_t k = 0; k < rails_.size(); ++k) {
    const QueuePair& pair = *rails_[k].pair;
    const auto* region = static_cast<const ibv_mr*>(memory.region_of(pair.domain().get(), [&] {
      Region locked = pair.domains().lock_if_spare(pair.domain(), memory.bytes(), kRemoteWrite);
      // On old kernels libibverbs hides what it registers from forked children. Shared pages do not need that.
      ::madvise(memory.bytes().data(), memory.bytes().size(), MADV_DOFORK);
      return locked;
    }));
    if (region == nullptr) return std::nullopt;
    grant.keys[k] = {region->lkey, region->rkey};
  }
  return grant;
}

bool VerbsLink::has_read_sources() {
  progress(nullptr);
  // If the last acknowledgement was lost and the peer has left, there will be no completion, and no reader.
  return peer_has_gone_ || (backlog_.empty() && puts_retired_ >= last_unstaged_);
}

// ---- Receiving ----

void VerbsLink::progress(Awaited* /*awaited*/) {
  if (rails_.size() > 1 || !lands_in_order_) finish_described_puts();
  retire();
  for (; !backlog_.empty(); backlog_.pop_front()) {
    const auto& [put, source, target, bytes] = backlog_.front();
    if (!peer_has_gone_ && !try_post(put, source ? &*source : nullptr, target ? &*target : nullptr)) return;
  }
  flushed_ = true;
}

void VerbsLink::finish_described_puts() {
  const auto has_stripe = [](const Rail& rail) { return rail.stream->has_stripes(rail.stripes_taken + 1); };
  for (; !peer_is_malformed_ && has_stripe(rail_at(stripes_received_)); ++described_received_) {
    Header header{};
    std::memcpy(&header, arena().data() + description_offset(described_received_), sizeof header);
    peer_is_malformed_ = header.stripes - 1 >= rails_.size() || header.signal_offset % sizeof header.signal != 0 ||
                         header.signal_offset > arena().size() - Put::kSignalBytes;
    if (peer_is_malformed_) return;
    for (std::size_t k = 1; k < header.stripes; ++k) {
      if (!has_stripe(rail_at(stripes_received_ + k))) return;
    }
    for (std::size_t k = 0; k < header.stripes; ++k) ++rail_at(stripes_received_++).stripes_taken;
    set_signal(arena().data() + header.signal_offset, header.signal, header.note);
  }
}

std::size_t VerbsLink::description_offset(std::uint64_t number) const {
  return arena_->descriptions_offset() + number % kMaxDescribed * sizeof(Header);
}

// ---- Waiting and closing ----

/// The peer hangs up only once its writes are complete.
std::string VerbsLink::why_closed() {
  peer_has_gone_ = peer_has_gone_ || rails_.front().pair->has_hung_up();
  progress(nullptr);
  return peer_is_malformed_ ? "the peer described a put that lies outside the arena"
         : peer_has_gone_   ? "the peer hung up"
                            : "";
}

/// A write raises no event where it lands, so a sleeping reader polls, as on shared memory.
void VerbsLink::sleep(Duration duration) { std::this_thread::sleep_for(duration); }

bool VerbsLink::drain() {
  progress(nullptr);
  const auto has_failed = [](const Rail& rail) { return rail.pair->has_failed(); };
  return (backlog_.empty() && puts_retired_ == puts_posted_ && !has_rings_) ||
         std::ranges::any_of(rails_, has_failed) || !why_closed().empty();
}

}  // namespace rw::transport::verbs
