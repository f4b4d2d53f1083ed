// The reports of `rankwire topo`, and the parts of them that preflight's reports repeat.
#pragma once

#include <string>

#include "rankwire/report/document.hpp"
#include "rankwire/snapshot/compare.hpp"
#include "rankwire/topo/topo.hpp"

namespace rw::tool::topo {

report::Document topo_report(const Topo& topo);
std::string topo_json_report(const Topo& topo);

/// What `rankwire topo --diff` prints.
report::Document diff_report(const std::string& first, const std::string& second,
                             const std::vector<snapshot::Difference>& differences);
std::string diff_json_report(const std::vector<snapshot::Difference>& differences);

/// A row for each GPU, and one for each of its MIG instances.
report::Table gpu_table(const topology::Machine& machine, const topology::VisibleGpus& visible);

/// Every GPU and NIC against every other, in the words of `nvidia-smi topo -m`.
report::Table path_matrix(const topology::Machine& machine);

}  // namespace rw::tool::topo
