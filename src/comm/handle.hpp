// What lies behind the C API's opaque pointers, and the way that errors cross into C.
#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "comm/communicator.hpp"
#include "comm/gpu/device_calls.hpp"

namespace rw {

/// How many forks lie between the process that loaded the library and this one. It changes only in a new child, which
/// has one thread.
extern unsigned fork_generation;

}  // namespace rw

struct rw_comm {
  rw_comm(std::unique_ptr<rw::Communicator> host, rw::Settings settings)
      : communicator(std::move(host)), device(*communicator, std::move(settings)) {}

  /// A forked child has a copy of it, but none of its threads or connections, and shares its links' memory.
  bool is_inherited() const { return generation != rw::fork_generation; }

  const unsigned generation = rw::fork_generation;
  std::unique_ptr<rw::Communicator> communicator;
  rw::gpu::DeviceCalls device;
  rw::Status last_failure = {};  ///< Written by the thread that uses the communicator.
  /// Points into last_failure or, after rw_comm_check on any thread, into the monitor's record.
  std::atomic<const char*> last_message = "";
  std::atomic<std::uint64_t> failed_call = 0;
};

namespace rw {

/// The last failure on this thread that had no communicator to keep it.
Status& homeless_failure();

[[gnu::cold]] rw_status report(rw_comm* comm, const char* function, const Status& failure);

/// Runs `body`, which returns a Status. No exception gets out.
template <class Body>
[[gnu::always_inline]] inline rw_status guarded(rw_comm* comm, const char* function, Body body) noexcept {
  try {
    try {
      const Status status = body();
      return status.ok() ? RW_OK : report(comm, function, status);
    } catch (const std::exception& exception) {
      return report(comm, function, make_error(RW_ERROR_SYSTEM, "{}: {}", function, exception.what()));
    }
  } catch (...) {
    return RW_ERROR_SYSTEM;  // no memory even for the message
  }
}

/// Runs `body(communicator)`.
template <class Body>
[[gnu::always_inline]] inline rw_status with_comm(rw_comm* comm, const char* function, Body body) noexcept {
  return guarded(comm, function, [&]() -> Status {
    if (comm == nullptr) return invalid_argument("comm is NULL");
    if (comm->is_inherited()) [[unlikely]]
      return invalid_argument("comm belongs to the process that this one was forked from");
    return body(*comm->communicator);
  });
}

/// The same for a collective. If it fails before it has taken its number, it takes one as a refusal.
template <class Body>
[[gnu::always_inline]] inline rw_status collectively(rw_comm* comm, const char* function, Body body) noexcept {
  return with_comm(comm, function, [&](Communicator& communicator) {
    Monitor& monitor = communicator.monitor();
    const std::uint64_t calls_before = monitor.log().count();
    Status status = body(communicator);
    if (!status.ok() && monitor.log().count() == calls_before) [[unlikely]]
      monitor.record_refusal(fmt::format("{}: {}", function, status.message()));
    return status;
  });
}

inline Status require(const void* pointer, const char* name) {
  if (pointer == nullptr) return invalid_argument("{} is NULL", name);
  return {};
}

}  // namespace rw
