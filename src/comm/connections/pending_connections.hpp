#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "bootstrap/connection.hpp"
#include "plan/plan.hpp"
#include "transport/stream.hpp"
#include "transport/verbs/arena.hpp"

namespace rw::comm::connections {

/// Why a connection could not be made.
struct Fault {
  Error error;
  std::optional<plan::Hop> hop =
      {};  ///< The rail at fault. Without one it is a rank's own trouble, which no other plan mends.

  void fields(auto& archive) { archive(error, hop); }
};

/// Where the connection manager's threads leave one communicator's connections for it to take. Peers go by their rank
/// in the whole job.
class PendingConnections {
 public:
  /// Over TCP, the higher rank writes on kControl and the lower on kControlBack. The spare path has such a pair too.
  enum class Use : std::uint8_t { kControl, kControlBack, kSpare, kSpareBack, kSharedMemory, kSurvivor };

  PendingConnections(std::uint64_t id, std::uint32_t link_set, int rank, std::size_t arena_bytes)
      : id_(id), link_set_(link_set), rank_(rank), arena_bytes_(arena_bytes) {}

  /// The same on all of the communicator's ranks.
  std::uint64_t id() const { return id_; }
  /// 0 for the host's links. A link has one user, so the GPU's proxy has a set of its own.
  std::uint32_t link_set() const { return link_set_; }

  /// The memory of the link to a peer on the network, which is made when it is first asked for.
  Result<std::shared_ptr<transport::verbs::Arena>> arena(int peer);
  /// The same, for the NIC to write. Null for all but the first links, since that pins the whole of it.
  std::shared_ptr<transport::verbs::Arena> arena_to_lock(int peer);

  // Either end may connect first. If both do at once, the higher rank's paths are kept.
  bool begin_calling(int peer);
  bool may_answer(int peer);

  void deliver(int peer, std::size_t index, std::size_t paths, std::shared_ptr<transport::Stream> stream);
  void deliver(int peer, Use use, bootstrap::Connection connection);
  void fail(int peer, Fault fault);

  /// A stream for each path to the peer, once all have come. Empty until then.
  transport::Streams take_streams(int peer);
  /// Without a socket if it has not come.
  bootstrap::Connection take(int peer, Use use);
  std::optional<Fault> fault(int peer);

  /// Changes with each delivery and fault.
  std::uint64_t version() const { return version_; }
  /// Returns once version() is no longer `seen`, or at the deadline.
  void await_change(std::uint64_t seen, Deadline deadline);

  /// Our own attempts to connect that have not ended yet.
  void count_call(int change_in_number);
  bool has_open_calls();
  std::vector<Fault> faults();

 private:
  struct Peer {
    bool we_call = false;
    bool they_call = false;
    std::shared_ptr<transport::verbs::Arena> arena;
    transport::Streams streams;
    std::array<bootstrap::Connection, 6> connections;
    std::vector<Fault> faults;
  };

  template <class Change>
  void change(Change body);

  const std::uint64_t id_;
  const std::uint32_t link_set_;
  const int rank_;
  const std::size_t arena_bytes_;
  std::atomic<std::uint64_t> version_ = 0;  ///< Only a hint to take the mutex.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int, Peer> peers_;
  std::set<int> peers_with_locked_arenas_;
  int open_calls_ = 0;
};

}  // namespace rw::comm::connections
