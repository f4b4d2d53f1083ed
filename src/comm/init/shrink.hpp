// How the ranks of a failed communicator agree on who is left.
//
// Each rank reports to the lowest rank that is still there, the *coordinator*. It waits for every rank whose connection
// manager answers, decides, and invites the survivors to a new bootstrap. A rank reports to one coordinator at a time,
// and the new bootstrap needs all who were counted, so two sides of a split network can never both gather a majority.
//
// A rank that is *gone* loses its vote, so no rank that may have gone on without us can count as gone. It must have
// said that it was leaving, or hung up on a neighbour that still heard it, or be missing from this host's kernel. And
// before a rank goes on it *pledges* its vote, on the connections whose hang-up would prove its exit.
#pragma once

#include <memory>
#include <span>

#include "bootstrap/bootstrap.hpp"
#include "comm/connections/job_context.hpp"
#include "monitor/monitor.hpp"

namespace rw::comm::init {

/// What a shrink needs from the failed communicator.
struct ShrinkInput {
  const connections::JobContext& job;
  const connections::Members& members;
  int rank;
  connections::PendingConnections& pending;
  monitor::Monitor& monitor;
};

struct Survivors {
  std::vector<int> ranks;    ///< Ascending, as the failed communicator numbered them.
  bool may_have_latecomers;  ///< A rank that was left out has not been seen to exit.
  std::unique_ptr<bootstrap::Bootstrap> bootstrap;
};

/// Nobody waits for the ranks in `excluded`.
Result<Survivors> find_survivors(const ShrinkInput& input, std::span<const int> excluded);

/// Renumbers the ranks in an error from the survivors' start-up, as the failed communicator numbered them.
Error in_former_numbers(Error error, std::span<const int> survivors, const RankNumbers& numbers);

/// Whether `present` may go on, when `unaccounted` have neither come nor been seen to exit. Both are ascending.
bool has_majority(std::span<const int> present, std::span<const int> unaccounted);

}  // namespace rw::comm::init
