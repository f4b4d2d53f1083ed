// Whether the GPUs that a job was given can be tested. Those that cannot must not pass on a test of host memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/finding.hpp"
#include "topology/host.hpp"

namespace rw::tool::checks {

/// What came of starting one vendor's runtime in a rank.
struct RuntimeStart {
  int gpus = 0;
  std::string problem = {};
  bool lacks_software = false;  ///< No ROCm, or no kernels of ours that suit the driver. That is no fault of the node.

  void fields(auto& archive) { archive(gpus, problem, lacks_software); }
};

struct GpuCensus {
  std::string host;
  RuntimeStart cuda = {};
  RuntimeStart hip = {};
  bool has_nvml = false;  ///< The library is installed, though it may not start. Asked only if CUDA has no GPU.

  bool has_gpus() const { return cuda.gpus + hip.gpus > 0; }
  void fields(auto& archive) { archive(host, cuda, hip, has_nvml); }
};

/// The bus id behind each of the rank's devices. Empty if that cannot be told.
std::vector<std::string> shown_gpus(const topology::HostFacts& host);

/// A failure, if the driver shows the rank GPUs that do not work. An NVIDIA driver that does not answer at all is one
/// only in a job that uses GPUs, since a job on CPUs need not be given it.
std::optional<Finding> find_unusable_gpus(const topology::HostFacts& host, const GpuCensus& census,
                                          bool job_uses_gpus = false);

/// A warning, if the rank has GPUs though the tests use host memory. `otherwise` is the cause if it has none of its
/// own.
std::optional<Finding> find_untested_gpus(const topology::HostFacts& host, const GpuCensus& census,
                                          const std::string& otherwise);

}  // namespace rw::tool::checks
