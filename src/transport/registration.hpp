// Memory beyond a link's arena that NICs may read and write. Only the library's own memory is ever registered: the
// registration of a caller's buffer would outlive its pages.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>

namespace rw::transport {

/// What the rails of one link need in order to reach some memory. It is plain data, and may be sent to the peer.
struct Grant {
  static constexpr std::size_t kMaxRails = 16;

  struct Keys {
    std::uint32_t local;
    std::uint32_t remote;
  };

  std::uint64_t address = 0;
  std::array<Keys, kMaxRails> keys = {};
};

/// Keeps a range registered with each device that has asked for it. It must not outlive the memory.
class Registration {
 public:
  Registration() = default;
  explicit Registration(std::span<std::byte> bytes) : bytes_(bytes) {}

  std::span<std::byte> bytes() const { return bytes_; }

  /// `lock()` is called once for each device, and gives an owner of the region, or null.
  const void* region_of(const void* device, auto lock) {
    const auto [entry, is_new] = regions_.try_emplace(device);
    if (is_new) entry->second = lock();
    return entry->second.get();
  }

  /// On return no NIC reads or writes the memory, whatever has been posted or granted.
  void revoke() {
    for (auto& [device, region] : regions_) region.reset();
  }

 private:
  std::span<std::byte> bytes_;
  std::map<const void*, std::shared_ptr<const void>> regions_;
};

}  // namespace rw::transport
