#pragma once

#include <memory>
#include <vector>

#include "comm/connections/connection_manager.hpp"
#include "monitor/monitor.hpp"

namespace rw::comm::connections {

/// One rank's place in the whole job. A split inherits it, so the vectors go by the job's ranks.
struct JobContext {
  int rank = 0;
  Settings settings;
  std::shared_ptr<const plan::Plan> plan = {};
  std::shared_ptr<ConnectionManager> connection_manager = {};
  std::vector<Endpoints> endpoints = {};
  std::uint64_t id = 0;
  std::vector<std::uint64_t> processes = {};
  std::vector<int> pids = {};

  /// For messages. They differ from ours where these ranks have started on their own inside a larger job.
  RankNumbers numbers = {};

  /// How long something that has been sent may take to arrive. Enough for TCP to repeat it a few times.
  Duration delivery_timeout() const { return std::min<Duration>(settings.timeout / 4, std::chrono::seconds(5)); }

  /// Where a rank takes control connections from this one.
  Address control_endpoint(int peer) const {
    if (plan->transport(rank, peer) == Transport::kShm) return {endpoints[peer].local};
    return {plan->host_of(peer) == plan->host_of(rank) ? "127.0.0.1" : plan->control_address(rank, peer).ip,
            endpoints[peer].port};
  }

  /// The way of the data, for control traffic. Empty if that is the same, or carries no IP.
  Way spare_way(int peer) const;

  /// Every way that may lead to a rank, the likeliest first. No rank in `unfit` is taken for a relay.
  std::vector<Way> ways_to(int peer, std::span<const int> unfit = {}) const;
};

/// A communicator's ranks, as the whole job numbers them.
using Members = std::vector<int>;

/// Watches the hops of a communicator's routes, those that this rank relays included.
std::shared_ptr<monitor::NetworkWatch> watch_routes(std::shared_ptr<const JobContext> job, Members members,
                                                    std::uint64_t comm_id);

}  // namespace rw::comm::connections
