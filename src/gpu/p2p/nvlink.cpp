#include "gpu/p2p/nvlink.hpp"

#include "topology/gpus/gpu_facts.hpp"
#include "vendor/nvml.hpp"

namespace rw::gpu {

Result<bool> are_fully_nvlinked(std::span<const std::string> uuids) {
  RW_ASSIGN(const Nvml nvml, Nvml::load());
  RW_ASSIGN(const GpuFacts facts, read_gpu_facts(nvml));
  if (const std::optional<bool> answer = facts.full_nvlink(uuids)) return *answer;
  return make_error(RW_ERROR_UNAVAILABLE, "NVML does not answer for every pair");
}

}  // namespace rw::gpu
