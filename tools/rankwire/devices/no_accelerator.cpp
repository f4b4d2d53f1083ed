

#include "gpu/p2p/peer_transport.hpp"
#include "rankwire/devices/vendor_accelerators.hpp"

namespace rw::tool::devices {

Result<std::unique_ptr<Accelerator>> open_cuda_accelerator(int /*ordinal*/, Duration /*timeout*/) {
  return gpu::p2p::built_without_cuda();
}

Result<std::unique_ptr<Accelerator>> open_nccl_accelerator(const Team& /*job*/, int ordinal, Duration timeout) {
  return open_cuda_accelerator(ordinal, timeout);
}

}  // namespace rw::tool::devices
