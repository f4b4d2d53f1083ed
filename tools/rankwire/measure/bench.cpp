#include "rankwire/measure/bench.hpp"

#include <algorithm>
#include <numeric>

#include "reduce/types.hpp"
#include "util/deadline.hpp"
#include "vendor/nccl.hpp"

namespace rw::tool::measure {
namespace {

/// Null unless it makes the calls.
const char* vendor_library_of(const BenchConfig& config) {
  const std::optional<std::string> transport = config.gpu != nullptr ? config.gpu->own_transport() : std::nullopt;
  return transport == "rccl" ? "RCCL" : transport == "nccl" ? "NCCL" : nullptr;
}

/// Every combination of type, operation and root that the configuration asks for and the collective has.
std::vector<CollectiveCall> variants(const BenchConfig& config, int ranks) {
  const TimedTraits& traits = traits_of(config.collective);
  const std::vector<rw_op> ops = traits.reduces ? config.ops : std::vector{RW_SUM};
  const bool by_vendor = vendor_library_of(config) != nullptr;
  const int first_root = traits.has_root ? config.root.value_or(0) : 0;
  const int last_root = traits.has_root ? config.root.value_or(ranks - 1) : 0;
  std::vector<CollectiveCall> calls;
  for (const rw_dtype type : config.types) {
    for (const rw_op op : ops) {
      if (!reduce::can_fold(type, op) || (by_vendor && !vendor::nccl_has(type, op))) continue;
      // NCCL scales each operand before it adds, and its integer sums wrap before it divides.
      if (by_vendor && op == RW_AVG && config.checks > 0) continue;
      for (int root = first_root; root <= last_root; ++root) {
        calls.push_back({config.collective, {type, op, 0, config.any_order}, root});
      }
    }
  }
  return calls;
}

}  // namespace

Result<BenchTiming> time_call(const devices::Team& job, const CollectiveCall& call, const Buffers& buffers,
                              Repeats repeats, int checks, std::uint32_t& seed) {
  CollectiveWorkload workload(job, call, buffers);
  workload.prepare(++seed);
  for (int i = 0; i < repeats.warmup; ++i) RW_TRY(workload.start());
  RW_TRY(workload.finish());
  RW_TRY(job.barrier());
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < repeats.iterations; ++i) RW_TRY(workload.start());
  RW_TRY(workload.finish());
  const double own_us = to_seconds(Clock::now() - start) * 1e6 / repeats.iterations;

  std::uint64_t own_wrong = 0;
  for (int i = 0; i < checks; ++i) {
    workload.prepare(++seed);
    RW_TRY(workload.call());
    own_wrong += workload.count_wrong();
  }

  // Gathered and not reduced, so that the tally does not rest on the arithmetic under test.
  RW_ASSIGN(const std::vector<double> times_us, job.gather(own_us));
  RW_ASSIGN(const std::vector<std::uint64_t> wrong, job.gather(own_wrong));
  BenchTiming timing;
  timing.time_us = std::reduce(times_us.begin(), times_us.end()) / job.size();
  timing.algbw_gbs = algorithm_gbs(call.bytes(job.size()), timing.time_us);
  timing.busbw_gbs = bus_gbs(call.collective, job.size(), call.bytes(job.size()), timing.time_us);
  if (checks > 0) timing.wrong = std::reduce(wrong.begin(), wrong.end());
  return timing;
}

Status run_bench(const devices::Team& job, const BenchConfig& config,
                 const std::function<void(const BenchRow&)>& on_row) {
  RW_ASSIGN(const Buffers buffers, config.gpu == nullptr && config.shared_buffers
                                       ? Buffers::shared(job, config.max_bytes)
                                       : Buffers::make(config.gpu, config.max_bytes));
  const auto next = [&](std::uint64_t bytes) {
    return config.step_factor > 1 ? std::max<std::uint64_t>(bytes * config.step_factor, 1) : bytes + config.step_bytes;
  };
  std::uint32_t seed = 0;
  const std::vector<CollectiveCall> calls = variants(config, job.size());
  if (calls.empty()) {
    const auto has_pair = [&](rw_dtype type) { return vendor::nccl_has(type, config.ops.front()); };
    return make_error(RW_ERROR_UNAVAILABLE, "{}{}", vendor_library_of(config),
                      std::ranges::any_of(config.types, has_pair)
                          ? "'s averages cannot be checked; -c 0 only times them"
                          : " is given no 16-bit integers, fp8 or bitwise operations");
  }
  for (CollectiveCall call : calls) {
    for (std::uint64_t bytes = config.min_bytes; bytes <= config.max_bytes; bytes = next(bytes)) {
      call.fit_count(bytes, job.size());
      BenchRow row = {call, call.bytes(job.size())};
      for (const bool in_place : {false, true}) {
        call.in_place = in_place;
        RW_ASSIGN((in_place ? row.in_place : row.out_of_place),
                  time_call(job, call, buffers, config.repeats, config.checks, seed));
      }
      on_row(row);
    }
  }
  return {};
}

}  // namespace rw::tool::measure
