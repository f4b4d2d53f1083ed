#include "host/open_buffers.hpp"

#include <pthread.h>

#include <algorithm>
#include <set>

namespace rw::host {
namespace {

struct AllOpenBuffers {
  std::mutex mutex;
  std::set<OpenBuffers*> members;
};

AllOpenBuffers& all_open_buffers() {
  // Never destroyed: a communicator may outlive static objects. A forked child starts afresh, since it has none of the
  // threads that may hold these locks.
  static AllOpenBuffers* all = [] {
    ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&all_open_buffers()); });
    return new AllOpenBuffers;
  }();
  return *all;
}

}  // namespace

OpenBuffers::OpenBuffers() {
  const std::lock_guard lock(all_open_buffers().mutex);
  all_open_buffers().members.insert(this);
}

OpenBuffers::~OpenBuffers() {
  const std::lock_guard lock(all_open_buffers().mutex);
  all_open_buffers().members.erase(this);
}

bool OpenBuffers::is_used(Bytes memory) {
  const std::lock_guard lock(all_open_buffers().mutex);
  return std::ranges::any_of(all_open_buffers().members, [&](OpenBuffers* each) { return each->uses(memory); });
}

void OpenBuffers::unmap_after_use(Mapping memory) {
  const auto shared = std::make_shared<Mapping>(std::move(memory));
  const std::lock_guard lock(all_open_buffers().mutex);
  for (OpenBuffers* each : all_open_buffers().members) {
    if (each->uses({shared->data(), shared->size()})) each->inherited_.push_back(shared);
  }
}

OpenBuffers::Entry OpenBuffers::add(Role role, const std::byte* start, const Use& use) {
  const std::lock_guard lock(mutex_);
  Index& index = indexes_[static_cast<std::size_t>(role)];
  index.longest = index.uses.empty() ? use.bytes : std::max(index.longest, use.bytes);
  return {role, index.uses.emplace(reinterpret_cast<std::uintptr_t>(start), use)};
}

void OpenBuffers::remove(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  indexes_[static_cast<std::size_t>(entry.role)].uses.erase(entry.place);
}

bool OpenBuffers::uses(Bytes memory) {
  const auto lies_in_it = [&](const std::atomic<const std::byte*>& buffer) {
    const auto address = reinterpret_cast<std::uintptr_t>(buffer.load(std::memory_order_acquire));
    return address - reinterpret_cast<std::uintptr_t>(memory.data()) < memory.size();
  };
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(blocking_call_, lies_in_it) ||
         std::ranges::any_of(kRoles, [&](Role role) { return any_of(role, memory, [](const Use&) { return true; }); });
}

}  // namespace rw::host
