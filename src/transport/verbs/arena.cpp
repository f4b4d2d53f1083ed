#include "transport/verbs/arena.hpp"

#include "transport/registration.hpp"
#include "util/digest.hpp"

namespace rw::transport::verbs {

Result<std::shared_ptr<Arena>> Arena::create(std::size_t bytes) {
  static_assert(kDescriptionBytes + Grant::kMaxRails * kProbeBytes <= kPageBytes);
  // A channel's ring is a third of the arena. So half holds a full ring and the replies to the peer's.
  const std::size_t staging_bytes = round_up(bytes / 2, kPageBytes);
  RW_ASSIGN(Mapping memory, Mapping::zeros(round_up(bytes, kPageBytes) + kPageBytes + staging_bytes));
  return std::make_shared<Arena>(std::move(memory), bytes);
}

std::optional<Arena::Regions> Arena::lock(const Domains& domains, const std::shared_ptr<Domain>& domain,
                                          std::optional<int> numa_node) {
  std::call_once(is_placed_, [&] {
    memory_.prepare_for_device(numa_node);
    for (std::size_t at = 0; at < kProbeBytes; ++at) probe()[at] = static_cast<std::byte>(mix(1, at));
  });
  Regions regions;
  regions.incoming = domains.lock_if_spare(domain, whole().first(descriptions_offset() + kPageBytes), kRemoteWrite);
  if (regions.incoming) regions.staging = domains.lock_if_spare(domain, outgoing(), 0);
  return regions.staging ? std::optional(regions) : std::nullopt;
}

}  // namespace rw::transport::verbs
