#include "comm/device/device_rank.hpp"
#include "gpu/p2p/peer_transport.hpp"

namespace rw::gpu {

Result<std::unique_ptr<DeviceRank>> start_device_rank(Communicator& /*communicator*/, const Settings& /*settings*/,
                                                      std::optional<int> /*ordinal*/) {
  return built_without_cuda();
}

}  // namespace rw::gpu
