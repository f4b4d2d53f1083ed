// All that screening has seen of one node, before any of it is judged.
#pragma once

#include "rankwire/smoke/verdicts/result.hpp"
#include "topology/system/kernel_log.hpp"

namespace rw::tool::smoke::verdicts {

/// The test of one GPU.
struct GpuTrial {
  std::string fault = {};     ///< Why it failed.
  std::string untested = {};  ///< Why some or all of the test could not run here.
  bool ran = false;
  std::vector<topology::gpus::GpuHealth> under_load = {};
  std::optional<double> gemm_tflops = {};
  std::optional<double> copy_gbs = {};

  void fields(auto& archive) { archive(fault, untested, ran, under_load, gemm_tflops, copy_gbs); }
};

struct GpuEvidence {
  int gpu = 0;  ///< In the machine.
  GpuTrial trial = {};
  bool timed_out = false;
  double seconds = 0;
};

struct Evidence {
  Node node;
  Result<std::vector<GpuEvidence>> gpus = std::vector<GpuEvidence>();  ///< Those that a job would get, in its order.
  std::optional<AllReduceResult> all_reduce = {};
  std::optional<Result<std::vector<topology::system::KernelMessage>>> kernel_log =
      {};  ///< Empty if it was not asked for.
  std::vector<Tool> tools = {};
};

}  // namespace rw::tool::smoke::verdicts
