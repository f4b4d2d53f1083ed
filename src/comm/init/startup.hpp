// Start-up: gather facts, plan, compare digests, connect, probe, vote. A link that fails is excluded on every rank
// and the plan is made again. Every stage ends in a vote, which a rank that has failed still joins.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "bootstrap/bootstrap.hpp"
#include "comm/connections/job_context.hpp"
#include "host/operation.hpp"
#include "observer/job.hpp"
#include "plan/inputs.hpp"

namespace rw::comm::init {

/// Proven links to all of a communicator's ranks. Apart from `members`, everything goes by its own ranks.
struct CommSetup {
  std::shared_ptr<const connections::JobContext> job;
  connections::Members members;
  int rank = -1;  ///< Negative if this rank is not a member.
  std::shared_ptr<connections::PendingConnections> pending = {};
  std::vector<std::unique_ptr<transport::Link>> links = {};
  std::vector<host::Workspace::Peer> peers = {};
  std::map<int, monitor::Neighbour> control = {};
  std::shared_ptr<observer::Observer> observer = {};
  std::shared_ptr<observer::Job> whole = {};  ///< Set if these ranks are a part of a job that is running.
};

/// Those who vote: the whole job, or the communicator that is being split.
struct Voters {
  connections::Members ranks;
  /// See Bootstrap::vote.
  std::function<Result<std::vector<std::string>>(const Result<std::string>&, Deadline)> vote;
};

/// The communicator that the survivors of a shrink come from.
struct Former {
  const connections::JobContext& job;
  monitor::Monitor& monitor;
};

Result<CommSetup> connect_job(bootstrap::Bootstrap& bootstrap, int rank, int size, const Settings& settings,
                              const bootstrap::Key& key, const std::optional<Former>& former = {});

/// All of the voters call this, each with the members of its own group and that group's id. A rank that is in no
/// group only votes.
Result<CommSetup> connect_group(connections::JobContext job, const Voters& voters, const connections::Members& members,
                                std::uint64_t id);

/// One rank's own error, as the others should read it.
Error cannot_start(int rank, const Error& cause, const RankNumbers& numbers = {});

}  // namespace rw::comm::init
