// One call of a framework: copies, calls of the library, and more copies.
//
// Python runs a signal handler between any two of its own instructions, and the handler may raise. So an operation's
// progress is kept here, where each stage is made whole and once, and is never told apart from the record of it.
#pragma once

#include <deque>
#include <optional>

#include "handle.hpp"

namespace rw::python {

/// What operations run with.
struct Runner {
  const Handle& communicator() const { return nanobind::cast<const Handle&>(handle); }

  nanobind::object handle;
  nanobind::tuple guards;  ///< Each makes a context manager, inside which the copies run.
};

class Operation {
 public:
  /// In place of a stream: the calls are requests on host memory.
  static constexpr std::intptr_t kBackground = -1;

  Operation(nanobind::list before, nanobind::list calls, nanobind::list after, nanobind::object kept)
      : before_(std::move(before)), calls_(std::move(calls)), after_(std::move(after)), kept_(std::move(kept)) {}

  bool copies_in() const { return before_.size() != 0; }
  bool copies_out() const { return after_.size() != 0; }
  bool is_started() const { return is_started_; }
  bool is_done() const { return is_done_; }

  /// The first failure so far as an exception, or None.
  nanobind::object error() const;

  /// Makes the first copies and the calls, unless that has been done.
  void start(const Runner& runner, std::intptr_t stream, bool as_group = false);

  /// Releases the requests that are over and, after the last, makes the other copies. True once that is done.
  bool finish(const Runner& runner, bool blocks);

  /// Where a Handle's method ends up that start() has called.
  template <class OnStream, class InBackground, class... Arguments>
  void call(const Handle& handle, OnStream on_stream, InBackground in_background, Arguments... arguments) {
    if (stream_ != kBackground) return handle.call(on_stream, arguments..., pointer_at<void*>(stream_));
    rw_request* request = nullptr;
    handle.call(in_background, arguments..., &request);
    requests_.push_back(request);
  }

  /// Keeps what `body` throws as the operation's failure.
  template <class Body>
  void attempt(Body body) {
    try {
      body();
    } catch (Failure& failure) {
      if (!has_failed()) failure_ = std::move(failure);
    } catch (const nanobind::python_error& error) {
      if (!has_failed()) exception_ = nanobind::borrow(error.value());
    }
  }

 private:
  bool has_failed() const { return failure_ || exception_.is_valid(); }
  void copy(const Runner& runner, const nanobind::list& steps);
  void make_calls(const Runner& runner);

  nanobind::list before_;
  nanobind::list calls_;
  nanobind::list after_;
  nanobind::object kept_;
  std::intptr_t stream_ = 0;
  std::deque<rw_request*> requests_;
  std::optional<Failure> failure_;
  nanobind::object exception_;
  bool is_started_ = false;
  bool is_done_ = false;
};

}  // namespace rw::python
