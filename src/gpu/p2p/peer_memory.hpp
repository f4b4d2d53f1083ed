// Letting one GPU address another's memory: by peer access within a process, and by CUDA IPC between processes.
#pragma once

#include <array>

#include "vendor/cuda/device.hpp"

namespace rw::gpu::p2p {

/// Access from one GPU to another's memory in this process. The driver does not count its users, so this does, and it
/// never disables access that someone else enabled.
class PeerAccess {
 public:
  PeerAccess() = default;

  /// RW_ERROR_UNAVAILABLE if the driver offers none. `from` must outlive the result.
  static Result<PeerAccess> enable(const vendor::cuda::CudaDevice& from, int to);

  /// Leaves the access enabled for good, for when other code in the process may have come to rely on it.
  void keep() const;

 private:
  struct Use;
  std::shared_ptr<Use> use_;
};

/// Names device memory to any process on the host. Plain bytes.
struct MemoryTicket {
  CUipcMemHandle handle;
  std::uint64_t process;
  std::uint64_t address;  ///< In that process.
  std::uint64_t offset;   ///< From the start of the allocation, which is what `handle` names.
  std::array<char, 48> gpu;
};

/// As a string, for sending. Bytes that are missing are zero, and then name nothing.
std::string pack(const MemoryTicket& ticket);
MemoryTicket unpack(std::string_view bytes);

/// `buffer` may lie anywhere in an allocation on `owner`.
Result<MemoryTicket> export_memory(const vendor::cuda::CudaDevice& owner, const void* buffer);

/// A ticket's memory, as one GPU addresses it. Its owner must not free it while this exists.
class PeerMemory {
 public:
  PeerMemory() = default;

  /// RW_ERROR_UNAVAILABLE, with the reason, if `device` cannot reach it.
  static Result<PeerMemory> map(const vendor::cuda::CudaDevice& device, const MemoryTicket& ticket);

  std::byte* data() const { return data_; }
  const PeerAccess& access() const { return access_; }

 private:
  PeerAccess access_;
  vendor::cuda::ImportedMemory import_;
  std::byte* data_ = nullptr;
};

}  // namespace rw::gpu::p2p
