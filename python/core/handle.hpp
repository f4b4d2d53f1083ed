// A communicator that any Python thread may call, and that outlives whatever still points into it.
#pragma once

#include <nanobind/nanobind.h>
#include <rankwire/rankwire.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace rw::python {

/// Thrown without the GIL, and turned into a rankwire.Error once it is back.
struct Failure {
  rw_status status;
  std::string message;
  std::vector<int> ranks = {};
  std::uint64_t call = 0;
};

/// A rankwire.Error. This runs Python code, and so any signal handler that is due.
nanobind::object to_exception(const Failure& failure);

template <class Pointer>
Pointer pointer_at(std::uintptr_t address) {
  return reinterpret_cast<Pointer>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// With a null `comm`, the failure is that of this thread's last create.
void throw_if_failed(const rw_comm* comm, rw_status status);

/// Destroys the communicators that the interpreter has leaked. To the other ranks, an exit without that is a death.
void destroy_remaining_communicators();

class Handle {
  struct Shared;

 public:
  /// Keeps other threads out of the communicator between calls.
  class Turn {
   public:
    explicit Turn(const Handle& handle);

   private:
    std::shared_ptr<Shared> shared_;
    std::unique_lock<std::recursive_mutex> lock_;
  };

  explicit Handle(rw_comm* comm);

  /// Calls `function(comm, arguments...)` without the GIL, once no other thread is in the communicator.
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) const {
    std::shared_ptr<Shared> held = open();
    const nanobind::gil_scoped_release released;
    const std::shared_ptr<Shared> shared = std::move(held);  // if it is the last, it ends without the GIL
    const std::lock_guard turn(shared->turn);
    throw_if_failed(shared->comm, function(shared->comm, arguments...));
  }

  /// For the calls that any thread may make at any time. Valid while the GIL is held.
  rw_comm* get() const { return open()->comm; }

  /// Throws the failure that has ended the communicator, if one has. It waits for no other thread.
  void check() const;

  /// An object that keeps the communicator, and frees `memory` when Python drops it.
  nanobind::capsule owner_of(void* memory) const;

  /// The communicator is destroyed when its running calls have returned and its memory has been dropped.
  void close();

 private:
  struct Shared {
    explicit Shared(rw_comm* created) : comm(created) {}
    ~Shared() { rw_comm_destroy(comm); }

    /// A forked child may have inherited `turn` locked, by a thread that it does not have.
    bool is_inherited() const { return ::getpid() != process; }

    rw_comm* comm;
    std::recursive_mutex turn;
    const pid_t process = ::getpid();
  };

  friend void destroy_remaining_communicators();
  static std::vector<std::weak_ptr<Shared>>& all();
  const std::shared_ptr<Shared>& open() const;

  std::shared_ptr<Shared> shared_;
};

}  // namespace rw::python
