// A call into a vendor's library has no deadline of its own, and one that is wedged never returns.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <optional>

#include "util/deadline.hpp"
#include "util/status.hpp"
#include "util/thread.hpp"

namespace rw {

/// Runs `work` on a thread of its own. Gives nothing, and leaves the thread behind, once `deadline` passes or
/// `is_pointless` says so. `work` must therefore own all that it touches.
template <class Work, class Value = std::invoke_result_t<Work&>>
std::optional<Value> call_with_timeout(const char* thread_name, Deadline deadline, Work work,
                                       const std::function<bool()>& is_pointless = {}) {
  // The work is moved into a local, so that what it owns is also released before the deadline.
  const auto task = std::make_shared<std::packaged_task<Value()>>(
      [held = std::function<Value()>(std::move(work))]() mutable { return std::exchange(held, nullptr)(); });
  std::future<Value> outcome = task->get_future();
  std::thread thread = start_thread(thread_name, [task] { (*task)(); });
  while (outcome.wait_for(deadline.at_most(std::chrono::milliseconds(50)).left()) == std::future_status::timeout) {
    if (!deadline.passed() && !(is_pointless && is_pointless())) continue;
    thread.detach();
    return std::nullopt;
  }
  thread.join();
  return outcome.get();
}

}  // namespace rw
