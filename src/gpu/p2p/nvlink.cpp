#include "gpu/p2p/nvlink.hpp"

#include "topology/host_machine.hpp"
#include "vendor/nvml.hpp"

namespace rw::gpu::p2p {

Result<bool> are_fully_nvlinked(std::span<const std::string> uuids) {
  RW_ASSIGN(const vendor::Nvml nvml, vendor::Nvml::load());
  RW_ASSIGN(const topology::gpus::GpuFacts facts, topology::gpus::read_gpu_facts(nvml));
  if (const std::optional<bool> answer = topology::full_nvlink(topology::machine_of(facts), uuids)) return *answer;
  return make_error(RW_ERROR_UNAVAILABLE, "NVML does not answer for every pair");
}

}  // namespace rw::gpu::p2p
