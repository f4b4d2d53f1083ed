#include "handle.hpp"

#include <nanobind/stl/vector.h>

#include <utility>

namespace rw::python {

nanobind::object to_exception(const Failure& failure) {
  const nanobind::object type = nanobind::module_::import_("rankwire.errors").attr("Error");
  const nanobind::object message = nanobind::bytes(failure.message.c_str()).attr("decode")("utf-8", "replace");
  return type(message, static_cast<int>(failure.status), failure.ranks, failure.call);
}

void throw_if_failed(const rw_comm* comm, rw_status status) {
  if (status == RW_OK) return;
  Failure failure{status, rw_last_error(comm)};
  rw_failure details{};
  details.struct_size = sizeof details;
  if (rw_comm_failure(comm, &details) == RW_OK && details.status == status) {
    failure.ranks.assign(details.ranks, details.ranks + details.rank_count);
    failure.call = details.call;
  }
  throw std::move(failure);
}

void destroy_remaining_communicators() {
  for (const auto& weak : Handle::all()) {
    const auto shared = weak.lock();
    if (!shared) continue;
    if (const std::unique_lock turn(shared->turn, std::try_to_lock); turn) {
      rw_comm_destroy(std::exchange(shared->comm, nullptr));
    }
  }
}

Handle::Turn::Turn(const Handle& handle) : shared_(handle.open()) {
  const nanobind::gil_scoped_release released;
  lock_ = std::unique_lock(shared_->turn);
}

Handle::Handle(rw_comm* comm) : shared_(std::make_shared<Shared>(comm)) {
  std::erase_if(all(), [](const auto& weak) { return weak.expired(); });
  all().push_back(shared_);
}

void Handle::check() const {
  // Not rw_last_error, whose text another thread's call may replace.
  rw_failure failure{};
  failure.struct_size = sizeof failure;
  rw_comm_failure(get(), &failure);
  if (failure.status == RW_OK) return;
  throw Failure{failure.status, failure.message, {failure.ranks, failure.ranks + failure.rank_count}, failure.call};
}

nanobind::capsule Handle::owner_of(void* memory) const {
  struct Allocation {
    std::shared_ptr<Shared> shared;
    void* memory;
  };
  return {new Allocation{open(), memory}, [](void* pointer) noexcept {
            const nanobind::gil_scoped_release released;
            const std::unique_ptr<Allocation> allocation(static_cast<Allocation*>(pointer));
            if (allocation->shared->is_inherited()) return;
            const std::lock_guard turn(allocation->shared->turn);
            rw_free(allocation->shared->comm, allocation->memory);
          }};
}

void Handle::close() {
  std::shared_ptr<Shared> shared = std::move(shared_);
  const nanobind::gil_scoped_release released;
  shared.reset();
}

std::vector<std::weak_ptr<Handle::Shared>>& Handle::all() {
  static std::vector<std::weak_ptr<Shared>> communicators;  // guarded by the GIL
  return communicators;
}

const std::shared_ptr<Handle::Shared>& Handle::open() const {
  if (!shared_) throw Failure{RW_ERROR_INVALID_ARGUMENT, "the communicator has been closed"};
  return shared_;
}

}  // namespace rw::python
