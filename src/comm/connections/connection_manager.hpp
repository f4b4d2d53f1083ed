// Makes and accepts a rank's connections, on threads of its own, for a communicator and all that are split from it.
//
// A path is connected hop by hop. The request carries the hops that remain, so a relay needs no plan: it accepts,
// connects to the next rank, and hands the two streams to the forwarder. That works whatever its application is doing,
// which is how a sub-communicator gets relays from outside, and how a large job connects a pair only when it is needed.
#pragma once

#include <set>
#include <thread>

#include "bootstrap/handshake.hpp"
#include "comm/connections/hop_setup.hpp"
#include "comm/connections/tunnels.hpp"
#include "transport/forwarder.hpp"
#include "util/thread.hpp"

namespace rw::comm::connections {

/// Where a rank's connection manager listens.
struct Endpoints {
  std::string local;
  std::uint16_t port = 0;  ///< 0 while no plan has needed the network.

  void fields(auto& archive) { archive(local, port); }
};

struct Waypoint {
  int rank;
  Address address;
};

/// A way for control traffic. All but its last rank are relays, which pass it through a tunnel.
using Way = std::vector<Waypoint>;

/// What a rank's connection manager says of a communicator.
enum class PeerState : std::uint8_t {
  kPresent,
  kGone,     ///< The rank has destroyed it.
  kMovedOn,  ///< The rank has shrunk it.
  kRefused,  ///< Nobody listens there any more, or a firewall says so.
  kSilent
};

class ConnectionManager {
 public:
  static Result<std::shared_ptr<ConnectionManager>> open(int rank, const bootstrap::Key& key, const Settings& settings);
  ConnectionManager(int rank, const bootstrap::Key& key, const Settings& settings, Fd wake, Socket listener,
                    std::string local_name);

  /// Goes on relaying until the paths' ends have closed them, or nothing has come for the timeout.
  ~ConnectionManager();
  /// After a failure there is nothing to wait for.
  void stop_relaying_at_close() { is_abandoned_ = true; }
  /// For a failed communicator, whose paths may never be closed by their ends.
  void stop_relaying(const PendingConnections& pending);

  /// Starts to listen on the network if the plan needs that: on loopback, if the job has one host.
  Result<Endpoints> open_endpoints(const plan::Plan& plan);

  /// Connections for communicator `id` are accepted for as long as the result lives.
  std::shared_ptr<PendingConnections> open_pending(std::uint64_t id, std::size_t arena_bytes,
                                                   std::uint32_t link_set = 0);

  /// Connects a route's paths in the background, unless the peer has done so first. `endpoints` is indexed by rank.
  void call(const std::shared_ptr<PendingConnections>& pending, const plan::Route& route,
            std::span<const Endpoints> endpoints, Duration delivery_timeout, std::optional<Duration> retry_for = {});

  /// Connects by the first of these ways that works. ECONNREFUSED if one was refused at its end, and none works.
  Result<Socket> dial(std::vector<Way> ways, Deadline deadline, bool lasts = false) const;

  /// A plain connection, over a socket from dial(). A failure is the caller's to judge.
  Result<bootstrap::Connection> call(Result<Socket> socket, int peer, const PendingConnections& pending,
                                     PendingConnections::Use use, Deadline deadline) const;

  /// The hops whose stream is cut, here or at another rank: those of one communicator, or with no id of any. The first
  /// include those that are broken in another way. Each cause is a predicate, such as "loses every packet".
  std::vector<plan::DeadLink> cut_hops(std::optional<std::uint64_t> comm_id);
  Result<std::vector<plan::DeadLink>> ask_for_cut_hops(const std::vector<Way>& ways, int peer, std::uint64_t comm_id,
                                                       Deadline deadline) const;
  bool has_broken_hop(std::uint64_t comm_id);

  /// Record the ranks that this one is about to go on with after a shrink, and then that it has. state() goes on
  /// reporting both after `pending` is destroyed.
  void note_pledge(const PendingConnections& pending, std::vector<int> survivors);
  void note_successor(const PendingConnections& pending);
  /// As rank `asker` would be told.
  PeerState state(std::uint64_t comm_id, int asker);

  PeerState ask_for_state(const std::vector<Way>& ways, int peer, std::uint64_t comm_id, Deadline deadline) const;

  /// Runs `job(deadline)` on another thread. The deadline also passes when the connection manager closes.
  Status in_background(std::function<void(Deadline)> job);

  /// What a client of `rankwire status` says to rank `peer`, and who takes such clients here.
  static std::string status_hello(int peer);
  void on_status_client(std::function<void(bootstrap::Connection)> admit);

  const bootstrap::Key& key() const { return key_; }
  transport::verbs::Domains& verbs() { return *verbs_; }

  /// Returns once each plain connection that has been accepted has also been delivered.
  void settle() { const std::lock_guard lock(greeting_mutex_); }

  /// Why it has stopped accepting connections, or had to drop one.
  Status trouble();

 private:
  struct Hello;
  struct Watched {
    std::uint64_t comm_id;
    plan::Hop hop;
    std::weak_ptr<transport::Stream> stream;
  };

  void listen();
  Status admit(const Hello& hello, bootstrap::Connection connection);
  void answer_tunnel(bootstrap::Connection connection, bool lasts);
  Result<Socket> follow(const Way& way, Deadline deadline, bool lasts) const;
  Result<bootstrap::Connection> introduce(Result<Socket> socket, const Hello& hello, Deadline deadline) const;
  void answer_path(const Hello& hello, bootstrap::Connection connection);
  HopEnd call_path(Hello hello, const PathCall& call, Deadline deadline,
                   std::shared_ptr<transport::verbs::Arena> arena = nullptr);
  Result<bootstrap::Connection> reach(const Address& endpoint, const SocketSource& source, const Hello& hello,
                                      Deadline deadline) const;
  std::shared_ptr<PendingConnections> find_pending(std::uint64_t id, std::uint32_t link_set = 0);
  Result<transport::Forwarder*> forwarder();
  void watch(std::uint64_t comm_id, const plan::Hop& hop, const std::shared_ptr<transport::Stream>& stream);
  bool probe_for_losses();
  Deadline deadline() const { return Deadline::after(timeout_).unless(is_closing_); }

  const int rank_;
  const bootstrap::Key key_;
  const Duration timeout_;
  const PortRange ports_;
  const Fd wake_;
  std::atomic<bool> is_closing_ = false;
  std::atomic<bool> is_abandoned_ = false;
  const std::shared_ptr<transport::verbs::Domains> verbs_;
  Tunnels tunnels_;
  std::mutex greeting_mutex_;
  std::function<void(bootstrap::Connection)> admit_status_client_;  ///< Guarded by that.

  std::mutex mutex_;  ///< Guards what follows, up to the threads.
  Endpoints endpoints_;
  std::vector<Socket> new_listeners_;
  std::map<std::pair<std::uint64_t, std::uint32_t>, std::weak_ptr<PendingConnections>> pending_;
  std::map<std::uint64_t, std::vector<int>> pledges_;
  std::set<std::uint64_t> superseded_;
  std::vector<Watched> watched_;
  Status trouble_;
  Status last_drop_;  ///< Why a connection could not be answered. Unlike trouble_, it ends with the next start-up.
  bool relay_may_spin_ = false;
  std::unique_ptr<transport::Forwarder> forwarder_;

  std::optional<Workers> callers_;
  std::optional<Workers> answerers_;
  std::thread listener_;
};

}  // namespace rw::comm::connections
