#include "transport/verbs/domain.hpp"

#include "topology/system/limits.hpp"

namespace rw::transport::verbs {
namespace {

/// What lock_if_spare() has locked. The limit is the process's, whatever jobs it is in.
std::atomic<std::size_t> spare_bytes_locked = 0;

}  // namespace

Error port_error(std::string_view action, int number) { return {RW_ERROR_LINK, system_error(action, number).message}; }

Result<std::shared_ptr<Domain>> Domains::open(const std::string& device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Domain>& domain = domains_[device];
  if (domain) return domain;
  RW_ASSIGN(vendor::VerbsDevice opened, vendor::VerbsDevice::open(device));
  vendor::VerbsOwner<ibv_pd> protection(opened.verbs().alloc_pd(opened.context()), opened.verbs().dealloc_pd);
  if (!protection) return port_error("make a protection domain on " + device);
  return domain = std::make_shared<Domain>(Domain{std::move(opened), std::move(protection)});
}

Result<Region> Domains::lock(const std::shared_ptr<Domain>& domain, std::span<std::byte> memory, int access) const {
  ibv_mr* const region = domain->device.verbs().reg_mr(domain->protection.get(), memory.data(), memory.size(), access);
  if (region == nullptr) return memlock_error(errno);
  return Region(region, [domain](ibv_mr* owned) { domain->device.verbs().dereg_mr(owned); });
}

Region Domains::lock_if_spare(const std::shared_ptr<Domain>& domain, std::span<std::byte> memory, int access) const {
  const std::uint64_t limit = topology::system::lockable_bytes();
  const std::uint64_t kept = std::max<std::uint64_t>(limit - limit / 4, expected_streams_ * kStreamBytes);
  const std::size_t bytes = memory.size();
  const bool is_spare = (spare_bytes_locked += bytes) + kept <= limit;
  if (Result<Region> region = is_spare ? lock(domain, memory, access) : Region(); region.ok() && *region) {
    return {region->get(), [inner = *region, bytes](const ibv_mr*) mutable {
              inner.reset();
              spare_bytes_locked -= bytes;
            }};
  }
  spare_bytes_locked -= bytes;
  return nullptr;
}

Error Domains::memlock_error(int cause) const {
  const std::uint64_t limit = topology::system::lockable_bytes();
  if (limit == topology::system::kUnlimited || (cause != ENOMEM && cause != EPERM))
    return system_error("register memory for RDMA", cause);
  return make_error(RW_ERROR_SYSTEM,
                    "cannot register memory for RDMA: the memlock limit is {} KiB, and this rank needs about {} KiB. "
                    "Raise it with `ulimit -l unlimited`, or `--ulimit memlock=-1` for a container",
                    limit / 1024, std::max<std::size_t>(expected_streams_, 1) * kStreamBytes / 1024);
}

}  // namespace rw::transport::verbs
