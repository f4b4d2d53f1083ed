// Direct copies between two GPUs, as rankwire/peer.h describes them. This header needs none of NVIDIA's.
#pragma once

#include <rankwire/peer.h>

#include <memory>
#include <string>

#include "util/deadline.hpp"
#include "util/status.hpp"

namespace rw::gpu::p2p {

class PeerTransport {
 public:
  virtual ~PeerTransport() = default;

  /// On a null stream it waits for the bytes.
  virtual Status copy(void* to, const void* from, std::size_t bytes, void* stream) = 0;
  virtual Result<bool> is_ready() const = 0;
  virtual Status synchronize() const = 0;
  virtual rw_peer_link link() const = 0;

  virtual Result<void*> map(const rw_peer_ticket& ticket) = 0;
  virtual Status unmap(void* buffer) = 0;
};

Result<int> count_devices(Duration timeout);
Result<std::string> device_uuid(int device, Duration timeout);
Result<bool> claims_peer_access(int from, int to, Duration timeout);
Result<rw_peer_ticket> make_ticket(const void* buffer, Duration timeout);

/// Enables access, proves the pair and measures it.
Result<std::unique_ptr<PeerTransport>> open_peer_transport(int from, int to, Duration timeout);

/// What everything about device memory answers in a build without the kernels.
inline Error built_without_cuda() {
  return {.code = RW_ERROR_UNAVAILABLE,
          .message = "no usable GPU: this build was made without nvcc and cuda.h",
          .cause = ErrorCause::kBuiltWithoutCuda};
}

}  // namespace rw::gpu::p2p
