#pragma once

#include "rankwire/amd/hip_device.hpp"
#include "rankwire/devices/collective_backend.hpp"

namespace rw::tool::devices {

/// The first call for a team is collective: it makes an RCCL communicator, which lasts as long as the team.
Result<std::unique_ptr<CollectiveBackend>> make_rccl_backend(const Team& team,
                                                             const std::shared_ptr<const amd::HipDevice>& device);

}  // namespace rw::tool::devices
