// A communicator's open operations, in the lines within which the library keeps order: the collectives, and the sends
// to and the receives from each peer. Copies keep that order too. A line's operations finish oldest first, and a
// collective is deferred while its copies, or an earlier one's, could overtake a call.
#pragma once

#include <map>
#include <utility>

#include "operation.hpp"

namespace rw::python {

/// Any thread may use it. It reads with the GIL, and changes with the GIL and its mutex.
class Queue {
 public:
  /// A kind and a peer.
  using Line = std::pair<int, int>;
  static constexpr Line kCollectives = {0, 0};

  Queue(nanobind::object handle, nanobind::tuple guards) : runner_{std::move(handle), std::move(guards)} {}
  ~Queue();

  /// Makes the whole operation now, outside the lines, unless it has been made.
  void run(Operation& operation, std::intptr_t stream, bool as_group);

  void add(nanobind::object operation, Line line);

  /// Moves the line on, and any deferred collectives, without waiting for a peer.
  void poll(Line line);

  /// Returns when `operation` is done.
  void wait(const Operation& operation, Line line);
  void finish_collectives();

  /// Then somebody must poll, or the peers wait in vain.
  bool is_deferring() const;

  /// Whether the line's last open operation has a copy to make after its calls.
  bool copies_out(Line line) const;

  std::vector<std::pair<nanobind::object, Line>> open() const;

 private:
  class Lock;

  const Operation* last_of(Line line) const;
  void start_ready(Line line);
  void advance(Lock& lock, Line line, const Operation* awaited);

  Runner runner_;
  std::mutex mutex_;
  std::map<Line, std::deque<nanobind::object>> lines_;
};

}  // namespace rw::python
