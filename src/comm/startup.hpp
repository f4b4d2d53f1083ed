// Start-up: gather facts, plan, compare digests, connect, probe, vote. A link that fails is struck out on every rank
// and the plan is made again. Every stage ends in a vote, which a rank that has failed still joins.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "comm/site.hpp"
#include "control/meeting.hpp"
#include "execute/operation.hpp"

namespace rw {

/// Proven links to all of a communicator's ranks. Apart from `members`, everything goes by its own ranks.
struct Wiring {
  std::shared_ptr<const Site> site;
  Members members;
  int rank = -1;  ///< Negative if this rank is not a member.
  std::shared_ptr<Lines> lines = {};
  std::vector<std::unique_ptr<Link>> links = {};
  std::vector<Workspace::Peer> peers = {};
  std::map<int, Neighbour> control = {};
};

/// Those who vote: the whole job, or the communicator that is being split.
struct Electorate {
  Members ranks;
  /// See Meeting::vote.
  std::function<Result<std::vector<std::string>>(const Result<std::string>&, Deadline)> vote;
};

Result<Wiring> wire_up_job(Meeting& meeting, int rank, int size, const Settings& settings, const Key& key);

/// All of the electorate call this, each with the members of its own group and that group's id. A rank that is in no
/// group only votes.
Result<Wiring> wire_up_group(Site site, const Electorate& electorate, const Members& members, std::uint64_t id);

/// One rank's own error, as the others should read it.
Error cannot_start(int rank, const Error& cause);

}  // namespace rw
