// A communicator, as the measurements use it: failures are values, and ranks can share and agree on plain data.
#pragma once

#include <rankwire/rankwire.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/handle.hpp"

namespace rw::tool::devices {

/// A rank's *number* is its rank in the job as that first started. Splits and losses do not change it.
class Team {
 public:
  /// Joins the whole job. `server` is the rank that serves its bootstrap.
  static Result<Team> join(const rw_options* options, int server = 0);

  /// Collective. Each rank passes the numbers of its own group, in the order of their new ranks, or none to stay out.
  Result<std::optional<Team>> split(const std::vector<int>& numbers) const;

  /// Collective among the survivors of a failure. Nobody waits for the `excluded` numbers.
  Result<Team> shrink(const std::vector<int>& excluded) const;

  /// From any thread: releases the calls that wait in any team of this process.
  static void abort_all(const char* reason);

  rw_comm* handle() const { return comm_.get(); }
  int rank() const { return rw_comm_rank(handle()); }
  int size() const { return rw_comm_size(handle()); }

  /// By rank.
  const std::vector<int>& numbers() const { return numbers_; }
  int number() const { return numbers_[rank()]; }
  /// Negative if it is not in the team.
  int rank_of(int number) const;
  std::vector<int> numbers_missing_from(const Team& other) const;

  /// Ends with the team. It is the plain NCCL or RCCL communicator of the same ranks.
  std::shared_ptr<void>& companion() const { return companion_; }

  /// The plan that the library made for the whole job.
  Result<std::shared_ptr<const plan::Plan>> plan() const { return comm_->communicator->shared_plan(); }

  /// What a call on handle() returned. A failure blames ranks by their numbers.
  Status check(rw_status status) const { return status == RW_OK ? Status() : failure(status); }

  /// From any thread: the failure that has ended the team, if one has.
  Status status() const;

  /// From any thread: fails the team on every rank, unless it has failed already.
  void fail(const Error& error) const;

  /// Gives the others a failure that only this rank, or only one of its groups, has seen. Returns the team's failure.
  Status give_up(const Status& reason) const;

  /// Collective. `hop` is this rank's part in the round, if it has one.
  Result<comm::connections::RailOutcome> time_rail(const plan::Hop* hop) const;

  Status barrier() const { return check(rw_barrier(handle(), nullptr)); }

  /// Replaces each value with its maximum over the ranks.
  Status take_maximum(std::span<double> values) const;

  /// Every rank's value, in rank order.
  template <class T>
  Result<std::vector<T>> gather(const T& own) const {
    return collectively([&](comm::Communicator& communicator) { return communicator.gather(own); });
  }

 private:
  Team(rw_comm* comm, std::vector<int> numbers);
  Status failure(rw_status status) const;
  Error renumbered(Error error) const;
  std::vector<int> ranks_of(const std::vector<int>& numbers) const;

  /// Makes `call(communicator)`, which gives a Result, as the C API makes a collective.
  template <class Call, class Outcome = std::invoke_result_t<Call, comm::Communicator&>>
  Outcome collectively(Call call) const {
    std::optional<Outcome> outcome;
    RW_TRY(check(api::collectively(handle(), "rankwire", [&](comm::Communicator& communicator) {
      return outcome.emplace(call(communicator)).status();
    })));
    return std::move(*outcome);
  }

  std::unique_ptr<rw_comm, void (*)(rw_comm*)> comm_;
  std::vector<int> numbers_;
  mutable std::uint64_t rail_rounds_ = 0;
  mutable std::shared_ptr<void> companion_;
};

}  // namespace rw::tool::devices
