#pragma once

#include "comm/startup.hpp"

namespace rw {

/// One rank's attempt to make and prove a communicator's links under one plan. The higher rank of each pair calls. All
/// ranks finish a stage before any begins the next. A stage returns the links that failed in it, or an error that no
/// other plan would mend. Peers go by their rank in the communicator.
class Connector {
 public:
  using Outcome = Result<std::vector<Strike>>;

  /// `site` must outlive it, and have all ranks' doors by the time of call().
  Connector(const Site& site, const Members& members, std::uint64_t id, Deadline deadline);

  Outcome call();
  Outcome link_and_send_probes();
  Outcome check_probes();
  Wiring finish() { return std::move(wiring_); }

 private:
  std::size_t count_verbs_streams() const;
  Status call_plainly(int peer, Lines::Use use);
  void call_for_control(int peer, Lines::Use use);
  Status take_connections();
  Status make_links();
  Result<std::unique_ptr<Link>> make_network_link(int peer, std::size_t arena_bytes);

  int size() const { return static_cast<int>(wiring_.members.size()); }
  int job_rank(int peer) const { return wiring_.members[peer]; }
  Transport transport_to(int peer) const { return plan_.transport(site_.rank, job_rank(peer)); }
  bool is_mapped(int peer) const { return peer != rank_ && transport_to(peer) == Transport::kShm; }
  bool is_control_optional(int peer) const;
  void strike_shared_memory(int peer, std::string cause);
  std::uint64_t probe_seed(int from, int to) const { return mix(mix(lines_.id(), from), to); }

  const Site& site_;
  const Plan& plan_;
  Wiring wiring_;
  const int rank_;
  Lines& lines_;
  const Deadline deadline_;
  const Duration patience_;
  std::vector<int> control_peers_;
  std::vector<int> network_peers_;  ///< Those that are connected now, and not on demand.
  std::vector<Socket> sockets_;
  std::vector<Streams> streams_;
  std::vector<Strike> strikes_;
};

}  // namespace rw
