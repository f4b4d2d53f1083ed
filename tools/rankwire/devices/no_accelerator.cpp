

#include "gpu/p2p/peer_transport.hpp"
#include "rankwire/devices/vendor_accelerators.hpp"

namespace rw::tool::devices {

Result<std::unique_ptr<Accelerator>> open_cuda_accelerator(int /*ordinal*/, Duration /*timeout*/) {
  return gpu::p2p::built_without_cuda();
}

}  // namespace rw::tool::devices
