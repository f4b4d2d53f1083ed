#include "rankwire/devices/vendor_accelerators.hpp"
#include "gpu/p2p/peer_transport.hpp"

namespace rw {

Result<std::unique_ptr<Accelerator>> open_cuda_accelerator(int /*ordinal*/, Duration /*timeout*/) {
  return gpu::built_without_cuda();
}

}  // namespace rw
