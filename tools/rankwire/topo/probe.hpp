// The parts of `rankwire topo` that start CUDA. They go through the library's public calls, as a job would.
#pragma once

#include "rankwire/topo/topo.hpp"

namespace rw::tool::topo {

/// CUDA's own word on which of the machine's GPUs it shows, and in what order.
Result<std::vector<int>> ask_cuda_for_gpus(const topology::Machine& machine);

/// Tests each GPU on its own and then each ordered pair. `gpus` are the machine's, in CUDA's order.
std::vector<ProbedPair> probe_pairs(const std::vector<int>& gpus);

}  // namespace rw::tool::topo
