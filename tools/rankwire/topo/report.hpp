// The reports of `rankwire topo`, and the parts of them that preflight's reports repeat.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "rankwire/report/document.hpp"
#include "rankwire/report/drawing.hpp"
#include "rankwire/snapshot/snapshot.hpp"
#include "rankwire/topo/topo.hpp"
#include "topology/machine.hpp"
#include "topology/visible_gpus.hpp"

namespace rw::tool::topo {

report::Document topo_report(const Topo& topo);
std::string topo_json_report(const Topo& topo);

/// What `rankwire topo --diff` prints.
report::Document diff_report(const std::string& first, const std::string& second,
                             const std::vector<snapshot::Difference>& differences);
std::string diff_json_report(const std::vector<snapshot::Difference>& differences);

/// A row for each GPU, and one for each of its MIG instances.
report::Table gpu_table(const Machine& machine, const topology::VisibleGpus& visible);

/// Every GPU and NIC against every other, in the words of `nvidia-smi topo -m`.
report::Table path_matrix(const Machine& machine);

/// GPUs and NICs in their PCIe switches and NUMA nodes, with the NVLink or XGMI links above them.
report::Drawing draw_machine(const Machine& machine);

/// The keys of `topo --json` that describe the machine. Unknown is null.
nlohmann::ordered_json machine_json(const Machine& machine, const topology::CudaVariables& variables,
                                    const topology::VisibleGpus& visible);

}  // namespace rw::tool::topo
