// A stream over a queue pair. It serves relays, ranks that may lock little memory, and the set-up of every hop.
//
// Each end has a registered ring that only the peer writes. A write copies its bytes to the same offset of a staging
// ring and posts one RDMA write, whose immediate data is their length: one trip, and the completion guarantees that
// the bytes are visible, whatever the bus reorders. The reader returns room as the immediate data of an empty write.
// So the peer can touch nothing but its ring, and either end can sleep on the completion queues.
#pragma once

#include "transport/stream.hpp"
#include "transport/verbs/arena.hpp"
#include "transport/verbs/queue_pair.hpp"

namespace rw::transport::verbs {

class VerbsStream final : public Stream {
 public:
  /// Ten times the bytes in flight on a 100 Gb/s cable, and small enough for a ring of four under a memlock of 8 MiB.
  static constexpr std::size_t kRingBytes = Domains::kStreamRingBytes;

  /// The immediate data of a VerbsLink. The peer may send it while we are still reading the set-up.
  static constexpr std::uint32_t kStripe = 1U << 30;

  /// Memory that the other end may write.
  struct Target {
    std::uint64_t address = 0;
    std::uint32_t key = 0;

    void fields(auto& archive) { archive(address, key); }
  };

  /// What the other end needs to connect.
  struct Endpoint {
    QueuePair::Address pair;
    Target ring;
    std::optional<Target> arena;

    void fields(auto& archive) { archive(pair, ring, arena); }
  };

  /// It offers `arena`, if there is one and its memory can be spared, for a VerbsLink to take the queue pair over.
  /// RW_ERROR_SYSTEM if the rings cannot be locked; any other failure is the port's.
  static Result<std::shared_ptr<VerbsStream>> open(const std::shared_ptr<Domains>& domains, const plan::Port& port,
                                                   std::shared_ptr<Arena> arena = nullptr);
  VerbsStream(std::shared_ptr<Domains> domains, std::shared_ptr<Domain> domain, const plan::Port& port)
      : pair_(std::move(domains), std::move(domain), port) {}

  const Endpoint& endpoint() const { return own_; }
  const Endpoint& peer() const { return peer_; }
  QueuePair& queue_pair() { return pair_; }
  Status connect(const Endpoint& peer, Duration timeout);

  // If both ends offer their arena, these prove the way from one to the other. The probe has landed once any bytes that
  // were written after it have been read.
  void send_arena_probe(std::size_t rail);
  Status check_arena_probe(std::size_t rail) const;

  // Once both ends have read all of the set-up, they keep either the arena's registration or the rings.
  const Arena::Regions& arena_regions() const { return arena_regions_; }
  void release_arena() { arena_regions_ = {}; }
  /// Requires that our writes are complete. It is no stream after this.
  void release_rings();
  /// Whether kStripe has come so many times.
  bool has_stripes(std::uint64_t count);

  std::size_t write(std::span<const iovec> parts) override;
  std::size_t read(std::span<std::byte> to) override;
  std::string why_closed() override;
  bool drain() override;
  bool watch(Interest interest, std::vector<pollfd>& events) override;
  bool is_cheap_to_poll() const override { return true; }
  bool is_cut(Duration silence) const override { return pair_.is_cut(silence); }
  bool is_broken() const override { return pair_.has_failed() && !pair_.has_hung_up(); }
  void probe_for_loss() const override { pair_.probe_for_loss(); }
  std::string describe_failure() const override { return pair_.describe_failure(); }

 private:
  /// Each write takes one of the peer's posted receives.
  static constexpr std::size_t kMaxWrites = QueuePair::kDepth - 16;

  struct Ring {
    Mapping memory;
    Region region;
  };

  Result<Ring> make_ring(int access) const;
  std::size_t incomplete() const { return pair_.posted() - std::min(pair_.posted(), pair_.completed()); }
  std::size_t room() const;
  void post_write(std::size_t offset, std::size_t bytes, std::uint32_t immediate);
  void take_completions();
  void hear(std::uint32_t immediate);
  void return_credit();

  // The queue pair is destroyed first. Otherwise a late write would find no region, and fail the peer's end.
  std::shared_ptr<Arena> arena_;
  Arena::Regions arena_regions_;
  Ring incoming_;
  Ring staging_;
  QueuePair pair_;

  Endpoint own_;
  Endpoint peer_;

  std::uint64_t written_ = 0;
  std::size_t bytes_uncredited_ = 0;  ///< Written, and not yet known to have been read. So is the next.
  std::size_t writes_uncredited_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t read_ = 0;
  std::size_t bytes_owed_ = 0;  ///< Taken, and not yet credited. So is the next.
  std::size_t writes_owed_ = 0;

  std::uint64_t stripes_ = 0;
  bool peer_has_gone_ = false;
  bool peer_is_malformed_ = false;
};

}  // namespace rw::transport::verbs
