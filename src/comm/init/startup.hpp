// Start-up: gather facts, plan, compare digests, connect, probe, vote. A link that fails is excluded on every rank
// and the plan is made again. Every stage ends in a vote, which a rank that has failed still joins.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "comm/connections/job_context.hpp"
#include "bootstrap/bootstrap.hpp"
#include "host/operation.hpp"

namespace rw {

/// Proven links to all of a communicator's ranks. Apart from `members`, everything goes by its own ranks.
struct CommSetup {
  std::shared_ptr<const JobContext> job;
  Members members;
  int rank = -1;  ///< Negative if this rank is not a member.
  std::shared_ptr<PendingConnections> pending = {};
  std::vector<std::unique_ptr<Link>> links = {};
  std::vector<Workspace::Peer> peers = {};
  std::map<int, Neighbour> control = {};
};

/// Those who vote: the whole job, or the communicator that is being split.
struct Voters {
  Members ranks;
  /// See Bootstrap::vote.
  std::function<Result<std::vector<std::string>>(const Result<std::string>&, Deadline)> vote;
};

Result<CommSetup> connect_job(Bootstrap& bootstrap, int rank, int size, const Settings& settings, const Key& key);

/// All of the voters call this, each with the members of its own group and that group's id. A rank that is in no
/// group only votes.
Result<CommSetup> connect_group(JobContext job, const Voters& voters, const Members& members, std::uint64_t id);

/// One rank's own error, as the others should read it.
Error cannot_start(int rank, const Error& cause);

}  // namespace rw
