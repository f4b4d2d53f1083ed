// Carries mailboxes between ranks whose GPUs share no memory. A kernel fills a slot of its outboxes, in pinned host
// memory, and sets its signal. The proxy sees that, and posts one put for each peer, from that slot into the same slot
// of the link's arena, which is the peer's inbox. Over RDMA no CPU touches the bytes. It calls nothing in CUDA.
//
// It needs no credits. A kernel refills a slot only after the peer has signalled a later step, which the peer does only
// after this slot has reached it and been read.
#pragma once

#include <memory>
#include <mutex>

#include "comm/device/poller.hpp"
#include "gpu/kernels/protocol.hpp"
#include "transport/link.hpp"

namespace rw::comm::device {

class Proxy {
 public:
  /// `links` go by rank. `owner` keeps `outboxes`. `fail` hears why the proxy has given up, if it does.
  Proxy(const gpu::kernels::RankOptions& options, std::vector<std::unique_ptr<transport::Link>> links,
        std::span<std::byte> outboxes, std::shared_ptr<const void> owner, bool is_crowded,
        std::function<void(Error)> fail);

  /// Returns once every slot that a kernel has signalled has left, or `goes_on()` is false. It carries nothing after.
  void flush(const std::function<bool()>& goes_on);

  /// A kernel has been enqueued.
  void wake() const { seat_->wake(); }

  /// Empty unless the link has closed while a kernel waited for that peer. Any thread may call it.
  std::string why_closed(int peer) const;

 private:
  struct Peer {
    int rank;
    std::unique_ptr<transport::Link> link;
    std::optional<transport::Grant> source;   ///< Lets its NIC read the outboxes.
    std::vector<std::uint64_t> sent;          ///< The last step, by channel.
    std::vector<std::uint32_t> awaited = {};  ///< The channels on which its own signal for that step has yet to come.
    std::string why_closed = {};
  };

  bool poll();
  bool carry(std::uint32_t channel, int mailbox, std::span<Peer> peers);
  void drive(Peer& peer, bool looks_for_hang_up);
  std::byte* slot_of(int mailbox, std::size_t offset) const {
    return outboxes_.bytes().data() + mailbox * geometry_.mailbox_bytes() + offset;
  }

  const int rank_;
  const int number_;  ///< In the job.
  const gpu::kernels::Geometry geometry_;
  const bool is_crowded_;
  const std::function<void(Error)> fail_;
  const std::shared_ptr<const void> owner_;
  transport::Registration outboxes_;
  std::vector<Peer> peers_;  ///< From the next rank on, so that the ranks do not all serve the same one first.
  Deadline next_look_ = Deadline::after({});
  std::uint32_t idle_rounds_ = 0;
  bool has_failed_ = false;
  mutable std::mutex mutex_;  ///< Guards each peer's `why_closed`.
  std::optional<Poller::Seat> seat_;
};

}  // namespace rw::comm::device
