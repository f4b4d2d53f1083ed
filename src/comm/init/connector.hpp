#pragma once

#include "comm/init/startup.hpp"

namespace rw::comm::init {

/// One rank's attempt to make and prove a communicator's links under one plan. The higher rank of each pair connects.
/// All ranks finish a stage before any begins the next. A stage returns the links that failed in it, or an error that
/// no other plan would mend. Peers go by their rank in the communicator.
class Connector {
 public:
  using Outcome = Result<std::vector<plan::FailedLink>>;

  /// `job` must outlive it, and have all ranks' endpoints by the time of call().
  Connector(const connections::JobContext& job, const connections::Members& members, std::uint64_t id,
            Deadline deadline);

  /// Control traffic that cannot get through is a failed link of this rank to itself, with Transport::kAuto.
  Outcome call();
  Outcome link_and_send_probes();
  Outcome check_probes();
  CommSetup finish() { return std::move(comm_setup_); }

 private:
  std::size_t count_verbs_streams() const;
  Status call_plainly(int peer, connections::PendingConnections::Use use);
  void call_for_control(int peer);
  Status check_control();
  void take_control(int peer);
  Status take_connections();
  Status make_links();
  Result<std::unique_ptr<transport::Link>> make_network_link(int peer);

  int size() const { return static_cast<int>(comm_setup_.members.size()); }
  int job_rank(int peer) const { return comm_setup_.members[peer]; }
  Transport transport_to(int peer) const { return plan_.transport(job_.rank, job_rank(peer)); }
  bool is_mapped(int peer) const { return peer != rank_ && transport_to(peer) == Transport::kShm; }
  bool is_control_optional(int peer) const;
  void fail_shared_memory(int peer, std::string cause);
  std::uint64_t probe_seed(int from, int to) const { return mix(mix(pending_.id(), from), to); }

  const connections::JobContext& job_;
  const plan::Plan& plan_;
  CommSetup comm_setup_;
  const int rank_;
  connections::PendingConnections& pending_;
  const Deadline deadline_;
  const Duration delivery_timeout_;
  std::vector<int> control_peers_;
  /// Why a path for control traffic could not be made, by peer and then by path. The callers' threads fill it.
  struct ControlFaults {
    std::mutex mutex;
    std::map<int, std::array<Status, 2>> of_peer;
  };
  std::shared_ptr<ControlFaults> control_faults_ = std::make_shared<ControlFaults>();
  std::vector<int> network_peers_;  ///< Those that are connected now, and not on demand.
  std::vector<Socket> sockets_;
  std::vector<transport::Streams> streams_;
  std::vector<plan::FailedLink> failed_links_;
};

}  // namespace rw::comm::init
