#include "gpu/p2p/peer_transport.hpp"

namespace rw::gpu::p2p {

Result<int> count_devices(Duration /*timeout*/) { return built_without_cuda(); }
Result<std::string> device_uuid(int /*device*/, Duration /*timeout*/) { return built_without_cuda(); }
Result<bool> claims_peer_access(int /*from*/, int /*to*/, Duration /*timeout*/) { return built_without_cuda(); }
Result<rw_peer_ticket> make_ticket(const void* /*buffer*/, Duration /*timeout*/) { return built_without_cuda(); }

Result<std::unique_ptr<PeerTransport>> open_peer_transport(int /*from*/, int /*to*/, Duration /*timeout*/) {
  return built_without_cuda();
}

}  // namespace rw::gpu::p2p
