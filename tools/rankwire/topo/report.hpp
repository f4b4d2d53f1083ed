// The reports of `rankwire topo`, and the parts of them that preflight's reports repeat.
#pragma once

#include <string>

#include "rankwire/topo/topo.hpp"
#include "rankwire/report/document.hpp"

namespace rw {

Document topo_report(const Topo& topo);
std::string topo_json_report(const Topo& topo);

/// A row for each GPU, and one for each of its MIG instances.
Table gpu_table(const Machine& machine, const VisibleGpus& visible);

/// Every GPU and NIC against every other, in the words of `nvidia-smi topo -m`.
Table path_matrix(const Machine& machine);

}  // namespace rw
