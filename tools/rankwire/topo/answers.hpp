// The parts of `rankwire topo` that answer a question.
#pragma once

#include <string>

#include "rankwire/report/document.hpp"
#include "rankwire/topo/topo.hpp"

namespace rw::tool::topo {

/// Whether a direct all-reduce is safe, and the set for --pick.
void add_answers(report::Document& document, const Topo& topo);

/// The entry to use for each RDMA port. It has no rows if no GID table is known.
report::Table gid_table(const Topo& topo);

/// What to run on the machine to test peer access between these GPUs.
std::string verifying_command(const Topo& topo, const std::vector<int>& gpus);

}  // namespace rw::tool::topo
