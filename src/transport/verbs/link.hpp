// A link whose puts the NIC carries out: it writes the bytes into the peer's arena, and then the signal.
//
// The bytes of one write may land in any order, but on a cable a queue pair's writes land one after another. There a
// put is one chain, on a rail that its signal's place decides: the bytes, the note, and last the signal. The receiver
// only polls its own memory.
//
// Rails keep no order among themselves, and a switch that routes adaptively keeps none within a queue pair. All that
// holds then is that a write with immediate data completes after those before it have landed. So each stripe of such a
// put ends in that, and the first brings a *description* of the put. The receiver sets the signal itself,
// once every stripe has completed. Stripes take the rails in turn, so it knows where the next one comes.
//
// A put's bytes are copied once, into a registered staging ring, unless they are registered already.
#pragma once

#include <deque>

#include "transport/link.hpp"
#include "transport/verbs/stream.hpp"

namespace rw::transport::verbs {

/// A put may be a quarter of the arena long, and at most kMaxDescribed described ones may be unread. A channel keeps to
/// both.
class VerbsLink final : public Link {
 public:
  static constexpr std::size_t kMaxDescribed = 64;

  /// Takes the streams' queue pairs over if both ends of each have registered their arena, and otherwise gives null.
  /// Both ends come to the same answer, and must give their streams in the same order.
  static std::unique_ptr<VerbsLink> take_over(const std::shared_ptr<Arena>& arena, const Streams& streams,
                                              bool lands_in_order);
  VerbsLink(std::shared_ptr<Arena> arena, const std::vector<std::shared_ptr<VerbsStream>>& streams,
            bool lands_in_order);

  void progress(Awaited* awaited) override;
  std::string why_closed() override;
  void sleep(Duration duration) override;
  bool drain() override;

  bool may_place() const override { return true; }
  std::optional<Grant> grant(Registration& memory) override;
  void place(const Put& put, const Grant* source, const Grant* target) override;
  bool has_read_sources() override;

 private:
  /// So many chains fit a send queue, beside the last writes of the set-up.
  static constexpr std::size_t kMaxPosted = (QueuePair::kDepth - 8) / QueuePair::kMaxChain;

  struct Rail {
    std::shared_ptr<VerbsStream> stream;
    QueuePair* pair;
    std::uint32_t staging_key;
    VerbsStream::Target peer_arena;
    std::uint64_t retired;  ///< How many of its chains are accounted for.
    std::uint64_t stripes_taken = 0;
  };

  /// What the NIC reads beside a put's bytes. All of it is the description.
  struct Header {
    std::uint64_t signal;
    std::array<std::uint64_t, 3> note;
    std::uint64_t signal_offset;
    std::uint64_t stripes;
    std::array<std::uint64_t, 2> unused;
  };

  struct Posted {
    std::uint64_t staging_end;
    std::size_t first;
    std::size_t stripes;
  };

  /// A put that found the staging ring or a send queue full, as when the peer's cable is cut.
  struct Waiting {
    Put put;
    std::optional<Grant> source;
    std::optional<Grant> target;
    std::vector<std::byte> bytes;
  };

  void transmit(const Put& put) override { place(put, nullptr, nullptr); }
  bool try_post(const Put& put, const Grant* source, const Grant* target);
  Rail& rail_at(std::size_t turn) { return rails_[turn % rails_.size()]; }
  std::byte* stage(std::size_t bytes);
  void retire();
  void finish_described_puts();
  std::size_t description_offset(std::uint64_t number) const;

  std::shared_ptr<Arena> arena_;
  std::vector<Rail> rails_;
  const bool lands_in_order_;
  bool has_rings_ = true;

  std::uint64_t staged_ = 0;  ///< Bytes of the staging ring that have been used, and that are free again.
  std::uint64_t freed_ = 0;
  std::array<Posted, kMaxPosted> posted_{};
  std::uint64_t puts_posted_ = 0;
  std::uint64_t puts_retired_ = 0;
  std::uint64_t last_unstaged_ = 0;  ///< puts_posted_ after the latest put from a caller's registered memory.
  std::deque<Waiting> backlog_;

  std::uint64_t described_sent_ = 0;
  std::uint64_t described_received_ = 0;
  std::uint64_t stripes_sent_ = 0;  ///< Of described puts, as is the next.
  std::uint64_t stripes_received_ = 0;
  bool peer_has_gone_ = false;
  bool peer_is_malformed_ = false;
};

}  // namespace rw::transport::verbs
