#include "comm/device/device_rank.hpp"
#include "gpu/p2p/peer_transport.hpp"

namespace rw::comm::device {

Result<std::unique_ptr<DeviceRank>> start_device_rank(Communicator& /*communicator*/, const Settings& /*settings*/,
                                                      std::optional<int> /*ordinal*/) {
  return gpu::p2p::built_without_cuda();
}

}  // namespace rw::comm::device
