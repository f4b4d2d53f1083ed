#pragma once

#include "transport/verbs/domain.hpp"
#include "util/memory.hpp"

namespace rw::transport::verbs {

/// The memory of a link between hosts: its arena, and behind that what only a VerbsLink touches. It exists before the
/// link does, so that each hop can register it and tell the peer its key as it connects. Untouched, it takes no memory.
class Arena {
 public:
  static constexpr std::size_t kDescriptionBytes = 4096;
  static constexpr std::size_t kProbeBytes = 2048;

  struct Regions {
    Region incoming;
    Region staging;
  };

  static Result<std::shared_ptr<Arena>> create(std::size_t bytes);
  Arena(Mapping memory, std::size_t bytes) : memory_(std::move(memory)), bytes_(bytes) {}

  std::span<std::byte> bytes() const { return {memory_.data(), bytes_}; }
  // The peer writes a page more: the descriptions of puts, and then a probe for each rail.
  std::size_t descriptions_offset() const { return round_up(bytes_, kPageBytes); }
  std::size_t probe_offset(std::size_t rail) const {
    return descriptions_offset() + kDescriptionBytes + rail * kProbeBytes;
  }
  /// The same in every arena that has been locked. It lies in the staging region.
  std::span<std::byte> probe() const { return outgoing().first(kProbeBytes); }
  /// Where a put from unregistered memory waits for the NIC.
  std::span<std::byte> staging() const { return outgoing().subspan(kProbeBytes); }

  /// From any thread. Nothing if the memory cannot be spared. The first call also puts it on `numa_node`.
  std::optional<Regions> lock(const Domains& domains, const std::shared_ptr<Domain>& domain,
                              std::optional<int> numa_node);

 private:
  /// The largest base page of any of our machines, so that no two regions share one.
  static constexpr std::size_t kPageBytes = 64 * 1024;

  std::span<std::byte> whole() const { return {memory_.data(), memory_.size()}; }
  std::span<std::byte> outgoing() const { return whole().subspan(descriptions_offset() + kPageBytes); }

  Mapping memory_;
  std::size_t bytes_;
  std::once_flag is_placed_;
};

}  // namespace rw::transport::verbs
