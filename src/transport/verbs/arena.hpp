#pragma once

#include "transport/verbs/domain.hpp"
#include "util/memory.hpp"

namespace rw::transport::verbs {

/// The memory of a link between hosts: its arena, and behind that what only a VerbsLink touches. It exists before the
/// link does, so that each hop can register it and tell the peer its key as it connects. Untouched, it takes no memory.
class Arena {
 public:
  /// The signals and descriptions of striped puts. The peer writes these as it does the arena.
  static constexpr std::size_t kStripeBytes = 64 * 1024;

  struct Regions {
    Region incoming;
    Region staging;
  };

  static Result<std::shared_ptr<Arena>> create(std::size_t bytes);
  Arena(Mapping memory, std::size_t bytes) : memory_(std::move(memory)), bytes_(bytes) {}

  std::span<std::byte> bytes() const { return {memory_.data(), bytes_}; }
  std::size_t stripes_offset() const { return round_up(bytes_, kPageBytes); }
  /// Where a put from unregistered memory waits for the NIC.
  std::span<std::byte> staging() const { return whole().subspan(stripes_offset() + kStripeBytes); }

  /// From any thread. Nothing if the memory cannot be spared. The first call also puts it on `numa_node`.
  std::optional<Regions> lock(const Domains& domains, const std::shared_ptr<Domain>& domain,
                              std::optional<int> numa_node);

 private:
  /// The largest base page of any of our machines, so that no two regions share one.
  static constexpr std::size_t kPageBytes = 64 * 1024;

  std::span<std::byte> whole() const { return {memory_.data(), memory_.size()}; }

  Mapping memory_;
  std::size_t bytes_;
  std::once_flag is_placed_;
};

}  // namespace rw::transport::verbs
