#pragma once

#include <future>
#include <memory>
#include <optional>

#include "util/deadline.hpp"
#include "util/thread.hpp"

namespace rw {

/// Asks a driver a question that may never return, on a thread that is left behind if the answer takes longer than
/// `driver_timeout`. `ask` must own all that it touches.
template <class Ask>
auto answer_within(Duration driver_timeout, Ask ask) -> std::optional<decltype(ask())> {
  const auto task = std::make_shared<std::packaged_task<decltype(ask())()>>(std::move(ask));
  auto answer = task->get_future();
  std::thread asker = start_thread("rw-ask", [task] { (*task)(); });
  if (answer.wait_for(driver_timeout) != std::future_status::ready) {
    asker.detach();
    return std::nullopt;
  }
  asker.join();
  return answer.get();
}

}  // namespace rw
