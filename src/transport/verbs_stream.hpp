// A stream over a reliable-connected queue pair.
//
// Each end has a registered ring that only the peer writes. A write copies its bytes to the same offset of a staging
// ring and posts one RDMA write, whose immediate data is their length: one trip, and the completion guarantees that
// the bytes are visible, whatever the bus reorders. The reader returns room as the immediate data of an empty write.
// So the peer can touch nothing but its ring, and either end can sleep on the completion queue.
//
// A queue pair does not tell that its peer has gone. The TCP connection that set it up stays open to do that.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "plan/ports.hpp"
#include "transport/stream.hpp"
#include "util/memory.hpp"
#include "util/socket.hpp"
#include "vendor/verbs.hpp"

namespace rw::transport {

/// The devices that a process's streams share. Any thread may use it.
class VerbsDomains {
 public:
  struct Domain {
    vendor::VerbsDevice device;
    vendor::VerbsOwner<ibv_pd> protection;
  };

  Result<std::shared_ptr<Domain>> open(const std::string& device);

  /// So that a memlock limit that is too low can be reported with all that is needed, and not just the next piece.
  void expect_streams(std::size_t more);
  std::size_t expected_streams() const { return expected_streams_; }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Domain>> domains_;
  std::atomic<std::size_t> expected_streams_ = 0;
};

class VerbsStream final : public Stream {
 public:
  /// Ten times the bytes in flight on a 100 Gb/s cable, and small enough for a ring of four under a memlock of 8 MiB.
  static constexpr std::size_t kRingBytes = 256 * 1024;
  /// Hardware locks its queues too. This is an estimate for mlx5.
  static constexpr std::size_t kQueueBytes = 96 * 1024;
  static constexpr std::size_t kLockedBytes = 2 * kRingBytes + kQueueBytes;

  /// What the other end needs to connect.
  struct Endpoint {
    std::uint32_t queue_pair = 0;
    std::uint32_t first_packet = 0;
    std::uint16_t lid = 0;
    std::string gid;
    std::uint32_t mtu = 0;
    std::uint64_t ring = 0;
    std::uint32_t key = 0;

    void fields(auto& archive) { archive(queue_pair, first_packet, lid, gid, mtu, ring, key); }
  };

  /// RW_ERROR_SYSTEM if memory cannot be locked; any other failure is the port's.
  static Result<std::shared_ptr<VerbsStream>> open(VerbsDomains& domains, const plan::Port& port);
  VerbsStream(std::shared_ptr<VerbsDomains::Domain> domain, const plan::Port& port);

  const Endpoint& endpoint() const { return own_; }

  /// The NIC gives up on a cut cable well within `timeout`.
  Status connect(const Endpoint& peer, Duration timeout);
  void keep_lifeline(Socket lifeline) { lifeline_ = std::move(lifeline); }

  std::size_t write(std::span<const iovec> parts) override;
  std::size_t read(std::span<std::byte> to) override;
  std::string why_closed() override;
  bool drain() override;
  bool watch(Interest interest, std::vector<pollfd>& events) override;
  bool is_cheap_to_poll() const override { return true; }
  bool is_cut(Duration silence) const override;
  bool is_broken() const override { return has_failed_ && !has_hung_up(); }

 private:
  /// Each write takes one of the peer's posted receives.
  static constexpr std::size_t kMaxWrites = 112;
  static constexpr std::size_t kQueueDepth = kMaxWrites + 16;

  const vendor::Verbs& verbs() const { return domain_->device.verbs(); }
  Status find_address(const plan::Port& port);
  Status lock_memory(std::size_t expected_streams);
  Status create_queues(std::size_t expected_streams);
  Status change_state(ibv_qp_attr& attributes, int mask, const char* state);

  std::size_t room() const;
  void post_write(std::size_t offset, std::size_t bytes, std::uint32_t immediate);
  void post_receive();
  void take_completions();
  void hear(std::uint32_t immediate);
  void return_credit();
  bool has_hung_up() const;

  // In the order of their creation, so that each is destroyed before what it uses.
  std::shared_ptr<VerbsDomains::Domain> domain_;
  Mapping incoming_;
  Mapping staging_;
  vendor::VerbsOwner<ibv_mr> incoming_region_;
  vendor::VerbsOwner<ibv_mr> staging_region_;
  vendor::VerbsOwner<ibv_comp_channel> channel_;
  vendor::VerbsOwner<ibv_cq> completions_;
  Socket lifeline_;
  vendor::VerbsOwner<ibv_qp> queue_pair_;

  int port_;
  int gid_index_ = 0;
  bool is_roce_;
  std::uint32_t most_inline_bytes_ = 0;
  Endpoint own_;
  Endpoint peer_;

  std::uint64_t written_ = 0;
  std::size_t bytes_uncredited_ = 0;  ///< Written, and not yet known to have been read. So is the next.
  std::size_t writes_uncredited_ = 0;
  std::size_t posts_incomplete_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t read_ = 0;
  std::size_t bytes_owed_ = 0;  ///< Taken, and not yet credited. So is the next.
  std::size_t writes_owed_ = 0;

  bool peer_has_gone_ = false;
  bool peer_is_malformed_ = false;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace rw::transport
