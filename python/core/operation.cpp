#include "operation.hpp"

#include <utility>

namespace nb = nanobind;

namespace rw::python {

nb::object Operation::error() const {
  if (failure_) return to_exception(*failure_);
  return exception_.is_valid() ? exception_ : nb::none();
}

void Operation::start(const Runner& runner, std::intptr_t stream, bool as_group) {
  if (std::exchange(is_started_, true)) return;
  stream_ = stream;
  copy(runner, before_);
  if (!as_group) return make_calls(runner);
  attempt([&] {
    const Handle& handle = runner.communicator();
    const Handle::Turn turn(handle);  // or another thread's blocking call would join the group, and return at once
    handle.call(rw_group_start);
    make_calls(runner);
    handle.call(rw_group_end);
  });
}

bool Operation::finish(const Runner& runner, bool blocks) {
  if (is_done_) return true;
  for (; !requests_.empty(); requests_.pop_front()) {
    int is_over = 1;  // The library releases a request that has failed.
    attempt([&] {
      int done = 1;
      rw_request* const request = requests_.front();
      blocks ? runner.communicator().call(rw_wait, request) : runner.communicator().call(rw_test, request, &done);
      is_over = done;
    });
    if (is_over == 0) return false;
  }
  copy(runner, after_);
  is_done_ = true;
  return true;
}

void Operation::copy(const Runner& runner, const nb::list& steps) {
  if (has_failed() || steps.size() == 0) return;
  std::vector<nb::object> entered;
  attempt([&] {
    for (const nb::handle make : runner.guards) {
      nb::object guard = make();
      guard.attr("__enter__")();
      entered.push_back(std::move(guard));
    }
    for (const nb::handle step : steps) step();
  });
  for (; !entered.empty(); entered.pop_back()) {
    attempt([&] { entered.back().attr("__exit__")(nb::none(), nb::none(), nb::none()); });
  }
}

void Operation::make_calls(const Runner& runner) {
  const nb::object self = nb::find(*this);
  for (const nb::handle call : calls_) {
    if (has_failed()) return;
    attempt([&] {
      const nb::object function = call[0];
      const nb::object arguments = call[1];
      function(runner.handle, *arguments, self);
    });
  }
}

}  // namespace rw::python
