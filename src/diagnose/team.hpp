// A communicator, as the measurements use it: failures are values, and ranks can share and agree on plain data.
#pragma once

#include <rankwire/rankwire.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/archive.hpp"
#include "base/status.hpp"

namespace rw {

class Plan;

class Team {
 public:
  /// Meets the whole job.
  static Result<Team> join(const rw_options* options);

  /// Collective over the whole job. Each rank passes the ranks of its own group, in ascending order.
  Result<Team> split(const std::vector<int>& members) const;

  rw_comm* handle() const { return comm_.get(); }
  int rank() const { return rw_comm_rank(handle()); }
  int size() const { return rw_comm_size(handle()); }

  /// Ends with the team. On AMD GPUs it is the RCCL communicator of the same ranks.
  std::shared_ptr<void>& companion() const { return companion_; }

  /// The plan that the library made for the whole job.
  Result<std::shared_ptr<const Plan>> plan() const;

  /// What a call on handle() returned. A failure blames ranks by their number in the whole job.
  Status check(rw_status status) const { return status == RW_OK ? Status() : failure(status); }

  /// Gives the others a failure that only this rank has seen. Returns the failure as they will get it.
  Status give_up(const Status& reason) const;

  Status barrier() const { return check(rw_barrier(handle(), nullptr)); }

  /// Replaces each value with its maximum over the ranks.
  Status take_maximum(std::span<double> values) const;

  /// Every rank's value, in rank order.
  template <class T>
  Result<std::vector<T>> gather(const T& own) const {
    RW_ASSIGN(const std::vector<std::string> messages, gather_bytes(encode(own)));
    std::vector<T> values;
    for (const std::string& message : messages) {
      std::optional<T> value = decode<T>(message);
      if (!value) {
        const int sender = static_cast<int>(values.size());
        return Error{RW_ERROR_MISMATCH, fmt::format("rank {} sent data that cannot be read", sender), {sender}};
      }
      values.push_back(std::move(*value));
    }
    return values;
  }

 private:
  Team(rw_comm* comm, std::vector<int> members) : comm_(comm, rw_comm_destroy), members_(std::move(members)) {}
  Status failure(rw_status status) const;
  Result<std::vector<std::string>> gather_bytes(const std::string& own) const;

  std::unique_ptr<rw_comm, void (*)(rw_comm*)> comm_;
  std::vector<int> members_;  ///< Empty for the whole job.
  mutable std::shared_ptr<void> companion_;
};

}  // namespace rw
