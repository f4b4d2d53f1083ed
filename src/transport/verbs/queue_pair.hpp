// One end of a reliable connection over one rail.
//
// It is posted to in *chains* of RDMA writes, of which only the last reports its completion. They complete in order, so
// two counts tell which are done. Sends have a completion queue of their own, which any thread may therefore empty:
// the monitor's can tell a cut cable while the application sleeps.
//
// A queue pair does not tell that its peer has gone. The TCP connection that set it up stays open to do that.
#pragma once

#include <poll.h>

#include "plan/ports.hpp"
#include "transport/verbs/domain.hpp"
#include "util/socket.hpp"

namespace rw::transport::verbs {

/// One thread at a time may use it, except where a function says otherwise.
class QueuePair {
 public:
  /// Of the send queue and of the receive queue, in work requests.
  static constexpr std::size_t kDepth = 128;

  /// What the other end needs to connect.
  struct Address {
    std::uint32_t number = 0;
    std::uint32_t first_packet = 0;
    std::uint16_t lid = 0;
    std::string gid;
    std::uint32_t mtu = 0;
    bool needs_route_header = false;

    void fields(auto& archive) { archive(number, first_packet, lid, gid, mtu, needs_route_header); }
  };

  struct Write {
    const void* from = nullptr;
    std::uint32_t local_key = 0;
    std::size_t bytes = 0;
    std::uint64_t to = 0;
    std::uint32_t remote_key = 0;
  };
  static constexpr std::size_t kMaxChain = 3;

  QueuePair(std::shared_ptr<Domains> domains, std::shared_ptr<Domain> domain, const plan::Port& port);
  ~QueuePair();

  /// RW_ERROR_SYSTEM if memory cannot be locked; any other failure is the port's.
  Status create();
  /// The NIC repeats a lost packet for about as long as `timeout`.
  Status connect(const Address& peer, Duration timeout);
  void keep_lifeline(Socket lifeline) { lifeline_ = std::move(lifeline); }

  const Address& address() const { return own_; }
  const plan::Port& port() const { return port_; }
  const Domains& domains() const { return *domains_; }
  const std::shared_ptr<Domain>& domain() const { return domain_; }

  /// The caller keeps the incomplete requests within kDepth. With `immediate`, the last write also takes one of the
  /// peer's receives, and gives it that value.
  void post(std::span<const Write> chain, std::optional<std::uint32_t> immediate = {});
  std::uint64_t posted() const { return posted_.load(std::memory_order_relaxed); }

  /// From any thread: takes the send completions that have come, and gives the number of chains that are complete.
  /// Release and acquire on that count hand the chains' sources back to the thread that posted them.
  std::uint64_t reap() const;
  /// The same number, as last seen.
  std::uint64_t completed() const { return completed_.load(std::memory_order_acquire); }

  /// Fills `values` with immediate values that have come, and gives those. Their writes are visible.
  std::span<std::uint32_t> receive(std::span<std::uint32_t> values);

  /// Adds what to poll(2) for. Completions that came before this call raise no event.
  void watch(bool includes_lifeline, std::vector<pollfd>& events);

  // From any thread.
  bool has_failed() const { return failure_ != 0; }
  bool has_hung_up() const;
  /// A stopped peer's NIC still acknowledges, so a chain that stays incomplete means lost packets. Any other failure is
  /// no cut.
  bool is_cut(Duration silence) const;
  /// Call this now and then. A lost packet that others follow is repeated at once, but the last one
  /// only after an attempt's whole time, which is a seventh of the timeout. So this sends an empty write after it.
  void probe_for_loss() const;
  /// The adapter, both GIDs, and the status of the first completion that failed.
  std::string describe_failure() const;

 private:
  /// The send queue has this much more room, for probe_for_loss().
  static constexpr std::size_t kMaxLossProbes = 12;

  const vendor::Verbs& verbs() const { return domain_->device.verbs(); }
  Status find_address();
  Status change_state(ibv_qp_attr& attributes, int mask, const char* state);
  void post_receive();
  void fail(std::uint32_t status, std::uint32_t detail) const;

  // In the order of their creation, so that each is destroyed before what it uses.
  std::shared_ptr<Domains> domains_;
  std::shared_ptr<Domain> domain_;
  vendor::VerbsOwner<ibv_comp_channel> channel_;
  vendor::VerbsOwner<ibv_cq> sends_;
  vendor::VerbsOwner<ibv_cq> receives_;
  Socket lifeline_;
  vendor::VerbsOwner<ibv_qp> pair_;

  const plan::Port port_;
  int gid_index_ = 0;
  std::uint32_t max_inline_bytes_ = 0;
  Address own_;
  Address peer_;

  std::atomic<std::uint64_t> posted_ = 0;
  std::atomic<Duration> last_post_ = {};
  mutable std::atomic<std::uint64_t> completed_ = 0;
  mutable std::atomic<std::size_t> loss_probes_ = 0;  ///< Those that may still hold a place in the send queue.
  mutable std::atomic<std::uint64_t> posted_at_loss_probe_ = 0;
  mutable std::atomic<std::uint64_t> failure_ = 0;  ///< A status, and in the high half its detail.
};

}  // namespace rw::transport::verbs
