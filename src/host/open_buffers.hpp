// The memory that a communicator's open calls use. Its engine asks, to find calls that would race each other. So does
// any communicator of the process, from any thread, before it frees a buffer.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory_resource>
#include <mutex>
#include <span>
#include <vector>

#include "util/memory.hpp"

namespace rw::host {

class Request;

class OpenBuffers {
 public:
  using Bytes = std::span<const std::byte>;

  /// Kept apart, so that a search does not wade through uses that cannot matter to it.
  enum class Role : std::uint8_t { kSent, kReceived, kCollectiveInput, kCollectiveOutput };
  static constexpr std::array kRoles = {Role::kSent, Role::kReceived, Role::kCollectiveInput, Role::kCollectiveOutput};

  struct Use {
    std::size_t bytes;
    Request* request;
    std::size_t part;
  };
  using Uses = std::pmr::multimap<std::uintptr_t, Use>;

  struct Entry {
    Role role;
    Uses::iterator place;
  };

  OpenBuffers();
  OpenBuffers(const OpenBuffers&) = delete;
  OpenBuffers& operator=(const OpenBuffers&) = delete;
  ~OpenBuffers();

  /// Whether an open call of any communicator uses some of this memory.
  static bool is_used(Bytes memory);

  /// Unmaps `memory` now, or else once the communicators whose open calls use it have been destroyed.
  static void unmap_after_use(Mapping memory);

  // The rest is for the communicator's own thread.

  Entry add(Role role, const std::byte* start, const Use& use);
  void remove(const Entry& entry);

  /// Calls `visit(use)` for each use in that role that overlaps `memory`, until one gives true.
  template <class Visit>
  bool any_of(Role role, Bytes memory, Visit visit) const {
    const Index& index = indexes_[static_cast<std::size_t>(role)];
    const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
    for (auto each = index.uses.lower_bound(start - std::min(start, index.longest));
         each != index.uses.end() && each->first < start + memory.size(); ++each) {
      if (each->first + each->second.bytes > start && visit(each->second)) return true;
    }
    return false;
  }

  /// For a blocking call that runs alone, and so may take no lock. Null when it has ended.
  void set_blocking_call(const std::byte* in, const std::byte* out) {
    // Releases, so that whoever finds the call gone and unmaps its memory comes after the call's last access.
    blocking_call_[0].store(in, std::memory_order_release);
    blocking_call_[1].store(out, std::memory_order_release);
  }

 private:
  struct Index {
    explicit Index(std::pmr::memory_resource* pool) : uses(pool) {}

    Uses uses;
    std::size_t longest = 0;  ///< Bounds how far before a range a use of it can start.
  };

  bool uses(Bytes memory);

  std::array<std::atomic<const std::byte*>, 2> blocking_call_ = {};
  std::vector<std::shared_ptr<Mapping>> inherited_;  ///< Guarded by the process's list of all OpenBuffers.
  std::mutex mutex_;                                 ///< Held to change the indexes, and by other threads to read them.
  std::pmr::unsynchronized_pool_resource pool_;
  std::array<Index, kRoles.size()> indexes_ = {Index(&pool_), Index(&pool_), Index(&pool_), Index(&pool_)};
};

}  // namespace rw::host
