// Runs calls into drivers in child processes. Such a call may crash, or block so that even SIGKILL does not end it, and
// neither may keep a node from giving its verdict.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "util/archive.hpp"
#include "util/deadline.hpp"
#include "util/status.hpp"

namespace rw::tool::smoke {

/// A child calls this before each step. `step` completes "no answer within `limit`, while ...".
using BeginStep = std::function<void(const std::string& step, Duration limit)>;

/// Gives its encoded answer.
using ChildTask = std::function<Result<std::string>(const BeginStep&)>;

struct ChildOutcome {
  Status status;  ///< RW_ERROR_TIMEOUT if a step overran.
  std::string answer = {};
  double seconds = 0;

  template <class T>
  Result<T> as() const {
    RW_TRY(status);
    if (std::optional<T> value = decode<T>(answer)) return std::move(*value);
    return make_error(RW_ERROR_SYSTEM, "its process gave an answer that cannot be read");
  }
};

/// Runs all tasks at once, and calls `on_tick` about once a second meanwhile. A child that does not die when it is
/// killed is left behind. The calling process must have no other thread.
std::vector<ChildOutcome> run_in_children(const std::vector<ChildTask>& tasks, const std::function<void()>& on_tick);

}  // namespace rw::tool::smoke
