// Times one collective over a range of sizes, the way nccl-tests does.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "rankwire/measure/budget.hpp"
#include "rankwire/measure/collective_workload.hpp"
#include "rankwire/model/perf_tests.hpp"

namespace rw::tool::measure {

struct BenchConfig {
  TimedCollective collective = TimedCollective::kAllReduce;
  std::uint64_t min_bytes = 0;
  std::uint64_t max_bytes = 0;
  std::uint64_t step_bytes = 0;
  std::uint64_t step_factor = 1;  ///< Above 1, it is used in place of step_bytes.
  Repeats repeats;
  int checks = 1;  ///< The checked calls at each size, apart from the timed ones.
  std::vector<rw_dtype> types;
  std::vector<rw_op> ops;
  std::optional<int> root;  ///< Empty: each rank in turn.
  bool shared_buffers = false;
  bool any_order = false;  ///< RANKWIRE_REDUCTION=fastest: sums need not be in rank order.
  Backend backend = Backend::kRankwire;
  const devices::Accelerator* gpu = nullptr;  ///< Null for host memory.
};

struct BenchTiming {
  double time_us = 0;  ///< The mean over calls and ranks.
  double algbw_gbs = 0;
  double busbw_gbs = 0;
  std::optional<std::uint64_t> wrong = {};  ///< Elements, over all ranks. Empty if nothing was checked.
};

struct BenchRow {
  CollectiveCall call;
  std::uint64_t bytes = 0;
  BenchTiming out_of_place = {};
  BenchTiming in_place = {};
};

/// Collective. Times calls that are enqueued back to back, and then checks `checks` more, each on data of a new seed.
Result<BenchTiming> time_call(const devices::Team& job, const CollectiveCall& call, const Buffers& buffers,
                              Repeats repeats, int checks, std::uint32_t& seed);

/// Collective. Every rank gets every row.
Status run_bench(const devices::Team& job, const BenchConfig& config,
                 const std::function<void(const BenchRow&)>& on_row);

}  // namespace rw::tool::measure
