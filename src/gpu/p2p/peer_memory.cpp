#include "gpu/p2p/peer_memory.hpp"

#include <cstring>
#include <map>
#include <mutex>

#include "monitor/process_waits.hpp"

namespace rw::gpu::p2p {

struct Users {
  int count = 0;
  bool is_ours_to_disable = false;
};

namespace {

struct Ledger {
  std::mutex mutex;
  std::map<std::pair<int, int>, Users> pairs;
};

Ledger& ledger() {
  static auto* const instance = new Ledger;  // A call that timed out may outlive main().
  return *instance;
}

Error no_access(int from, int to) {
  return make_error(RW_ERROR_UNAVAILABLE, "the driver offers no peer access from GPU {} to GPU {}", from, to);
}

/// Empty if CUDA_VISIBLE_DEVICES hides that GPU from this process.
Result<std::optional<int>> find_ordinal(const vendor::cuda::CudaDriver& driver, std::string_view uuid) {
  RW_ASSIGN(const int count, driver.device_count());
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const Result<std::string> found = driver.uuid_of(ordinal);
    if (found.ok() && *found == uuid) return std::optional(ordinal);
  }
  return std::optional<int>();
}

}  // namespace

struct PeerAccess::Use {
  Use(const vendor::cuda::CudaDevice& source, std::unique_ptr<vendor::cuda::CudaDevice> target, Users& counted)
      : from(source), to(std::move(target)), users(counted) {}
  ~Use() {
    const std::lock_guard lock(ledger().mutex);
    if (--users.count == 0 && std::exchange(users.is_ours_to_disable, false)) {
      static_cast<void>(RW_CUDA(from, cuCtxDisablePeerAccess, to->context()));
    }
  }

  const vendor::cuda::CudaDevice& from;
  std::unique_ptr<vendor::cuda::CudaDevice> to;
  Users& users;
};

Result<PeerAccess> PeerAccess::enable(const vendor::cuda::CudaDevice& from, int to) {
  PeerAccess access;
  if (from.ordinal() == to) return access;
  RW_ASSIGN(const bool is_claimed, from.driver().claims_peer_access(from.ordinal(), to));
  if (!is_claimed) return no_access(from.ordinal(), to);
  RW_ASSIGN(auto target, vendor::cuda::CudaDevice::open(from.driver(), to));

  const std::lock_guard lock(ledger().mutex);
  Users& users = ledger().pairs[{from.ordinal(), to}];
  RW_TRY(from.call("cuCtxEnablePeerAccess", [&](const vendor::cuda::CudaDriver& driver) {
    const CUresult result = driver.cuCtxEnablePeerAccess(target->context(), 0);
    if (result == CUDA_SUCCESS) users.is_ours_to_disable = true;
    return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ? CUDA_SUCCESS : result;
  }));
  ++users.count;
  access.use_ = std::make_shared<Use>(from, std::move(target), users);
  return access;
}

void PeerAccess::keep() const {
  const std::lock_guard lock(ledger().mutex);
  if (use_) use_->users.is_ours_to_disable = false;
}

std::string pack(const MemoryTicket& ticket) { return {reinterpret_cast<const char*>(&ticket), sizeof ticket}; }

MemoryTicket unpack(std::string_view bytes) {
  MemoryTicket ticket{};
  bytes.copy(reinterpret_cast<char*>(&ticket), sizeof ticket);
  return ticket;
}

Result<MemoryTicket> export_memory(const vendor::cuda::CudaDevice& owner, const void* buffer) {
  MemoryTicket ticket{{}, monitor::process_id(), vendor::cuda::address_of(buffer), 0, {}};
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  RW_TRY(RW_CUDA(owner, cuMemGetAddressRange, &base, &bytes, vendor::cuda::address_of(buffer)));
  RW_TRY(RW_CUDA(owner, cuIpcGetMemHandle, &ticket.handle, base));
  ticket.offset = ticket.address - base;
  owner.uuid().copy(ticket.gpu.data(), ticket.gpu.size() - 1);
  return ticket;
}

Result<PeerMemory> PeerMemory::map(const vendor::cuda::CudaDevice& device, const MemoryTicket& ticket) {
  const std::string_view uuid(ticket.gpu.data(), ::strnlen(ticket.gpu.data(), ticket.gpu.size()));
  RW_ASSIGN(const std::optional<int> owner, find_ordinal(device.driver(), uuid));
  PeerMemory memory;
  if (owner && ticket.process == monitor::process_id()) {  // A process cannot open its own handle.
    RW_ASSIGN(memory.access_, PeerAccess::enable(device, *owner));
    memory.data_ = reinterpret_cast<std::byte*>(ticket.address);
    return memory;
  }
  if (owner) {
    RW_ASSIGN(const bool is_claimed, device.driver().claims_peer_access(device.ordinal(), *owner));
    if (!is_claimed) return no_access(device.ordinal(), *owner);
    // The mapping relies on access that an open rw_peer may have enabled, and would disable at its release.
    const std::lock_guard lock(ledger().mutex);
    ledger().pairs[{device.ordinal(), *owner}].is_ours_to_disable = false;
  }
  Result<vendor::cuda::ImportedMemory> import = device.import_memory(ticket.handle);
  if (!import.ok()) return Error{RW_ERROR_UNAVAILABLE, import.status().message()};
  memory.import_ = std::move(*import);
  memory.data_ = vendor::cuda::pointer_to(memory.import_) + ticket.offset;
  return memory;
}

}  // namespace rw::gpu::p2p
