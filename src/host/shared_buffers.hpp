#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "host/open_buffers.hpp"
#include "transport/registration.hpp"
#include "util/memory.hpp"

namespace rw::host {

/// The memory of one rw_alloc call.
struct SharedBuffer {
  std::uint64_t id = 0;                               ///< The number of that call, so the same on all ranks.
  std::vector<Mapping> of_rank;                       ///< Empty for ranks that do not share memory with us.
  mutable transport::Registration registration = {};  ///< Of our own. It is registered when a link first places it.
};

/// A place inside this rank's part of a SharedBuffer.
struct SharedPlace {
  const SharedBuffer* buffer = nullptr;
  std::size_t offset = 0;
};

class SharedBuffers {
 public:
  explicit SharedBuffers(int rank) : rank_(rank) {}
  SharedBuffers(const SharedBuffers&) = delete;
  SharedBuffers& operator=(const SharedBuffers&) = delete;

  ~SharedBuffers() {
    for (auto& [start, buffer] : by_start_) {
      buffer.registration.revoke();
      OpenBuffers::unmap_after_use(std::move(buffer.of_rank[rank_]));
    }
  }

  std::byte* add(SharedBuffer buffer) {
    std::byte* start = buffer.of_rank[rank_].data();
    by_start_.emplace(start, std::move(buffer));
    return start;
  }

  Status remove(const void* start) {
    const auto found = by_start_.find(static_cast<const std::byte*>(start));
    if (found == by_start_.end())
      return invalid_argument("buffer is not from this communicator's rw_alloc, or has been freed");
    if (OpenBuffers::is_used({found->first, found->second.of_rank[rank_].size()}))
      return invalid_argument("buffer is in use by an unfinished call, on this communicator or another");
    by_start_.erase(found);
    return {};
  }

  /// A null buffer unless the whole range lies in one, which could be taken back from the peers.
  SharedPlace locate(const std::byte* start, std::size_t bytes) const {
    const auto found = by_start_.lower_bound(start);
    if (found == by_start_.end() || !found->second.of_rank[rank_].can_unshare()) return {};
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(start) - reinterpret_cast<std::uintptr_t>(found->first);
    const std::size_t size = found->second.of_rank[rank_].size();
    return offset <= size && bytes <= size - offset ? SharedPlace{&found->second, offset} : SharedPlace{};
  }

  /// On return no NIC reads or writes any of them.
  void revoke() const {
    for (const auto& [start, buffer] : by_start_) buffer.registration.revoke();
  }

 private:
  int rank_;
  std::map<const std::byte*, SharedBuffer, std::greater<>> by_start_;
};

}  // namespace rw::host
