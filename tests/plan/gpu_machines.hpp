#pragma once

#include "plan/gpu_plan.hpp"

namespace rw::test {

/// Hosts of PCIe GPUs, with a rank on each GPU.
inline plan::GpuInputs gpus_on(int hosts, int per_host, Transport between = Transport::kVerbs) {
  plan::GpuInputs inputs;
  for (int rank = 0; rank < hosts * per_host; ++rank) {
    inputs.ranks.push_back({.uuid = fmt::format("GPU-{}", rank),
                            .multiprocessors = 132,
                            .is_wiring_known = true,
                            .host = rank / per_host});
    for (int peer = 0; peer < hosts * per_host; ++peer)
      inputs.ranks.back().links.push_back(peer / per_host == rank / per_host ? Transport::kShm : between);
  }
  return inputs;
}

/// Joins the GPUs in islands of that many.
inline plan::GpuInputs with_nvlink(plan::GpuInputs inputs, std::size_t island = 8) {
  for (std::size_t a = 0; a < inputs.ranks.size(); ++a) {
    inputs.ranks[a].has_peer_access = true;
    for (std::size_t b = 0; b < inputs.ranks.size(); ++b) {
      if (a != b && a / island == b / island) inputs.ranks[a].nvlinked.push_back(inputs.ranks[b].uuid);
    }
  }
  return inputs;
}

}  // namespace rw::test
