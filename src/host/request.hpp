#pragma once

#include <array>
#include <optional>
#include <vector>

#include "host/open_buffers.hpp"
#include "host/operation.hpp"

namespace rw::host {

/// A task that stands in one of the engine's queues, or will once it has been matched.
struct Part {
  bool is_open() const { return operation ? !operation->is_done() : is_unmatched; }
  monitor::Call call() const { return operation ? operation->call() : monitor::Call{0, task.signature}; }

  Task task;
  std::optional<Operation> operation;
  Request* request = nullptr;  ///< Null for a message that is being set aside.
  std::size_t queue = 0;
  Part* next = nullptr;
  std::uint64_t group = 0;  ///< The number of the group that it was queued in; 0 for none.
  Duration timeout = {};
  std::vector<OpenBuffers::Entry> buffers;
  std::vector<std::byte> copied_input;
  std::optional<reduce::Factor> factor;  ///< Set until the input has been multiplied by it.

  // Of a tagged receive.
  bool is_unmatched = false;
  bool is_listener = false;  ///< Counted in the Activity, until it is released.
  int source = 0;
  int* sender = nullptr;
};

/// What rw_then was given.
struct Continuation {
  void (*function)(void* context);
  void* context;
};

/// One call in the queues: a single task, or the send and the receive of an exchange.
class Request {
  friend class Engine;

  const Part* first_open() const {
    const auto* const found = std::ranges::find_if(parts_, &Part::is_open);
    return found != parts_.end() ? found : nullptr;
  }

  std::array<Part, 2> parts_;
  std::vector<Extent> tables_;
  std::vector<Continuation> continuations_;
  const class Engine* holder_ = nullptr;  ///< Set while the application holds the request.
  bool was_awaited_ = false;              ///< A timed wait has come back without it.
};

}  // namespace rw::host
