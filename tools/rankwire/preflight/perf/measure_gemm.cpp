

#include <cmath>

#include "rankwire/measure/gemm_workload.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"
#include "reduce/types.hpp"

namespace rw::tool::preflight::perf {
namespace {

/// Collective. The first rank's complaint with its host, or nothing if none has one.
Result<std::string> first_complaint(const TestBed& bed, const Status& own) {
  RW_ASSIGN(const std::vector<std::string> complaints, bed.job.gather(own.message()));
  for (int rank = 0; rank < bed.job.size(); ++rank) {
    if (!complaints[rank].empty())
      return fmt::format("on {}: {}", bed.host_of(bed.job.numbers()[rank]), complaints[rank]);
  }
  return std::string();
}

/// `processor` is what this rank computes on; ranks with equal ones are peers.
Status sweep_orders(const TestBed& bed, TestRun& run, measure::Sweep sweep, const std::string& processor,
                    const std::function<std::uint64_t(std::uint64_t)>& bytes_for) {
  RW_ASSIGN(const std::vector<std::string> processors, bed.job.gather(processor));
  sweep.sizes = {1024, 2048, 4096, 8192, 10240};
  sweep.sizes_may_shrink = true;
  sweep.pilot_size = 512;
  sweep.cost_exponent = 3;
  sweep.repeats = bed.config.repeats;
  sweep.seconds = bed.config.seconds_per_test;
  const auto add_rates = [&](Measurement& measurement) {
    measurement.bytes = bytes_for(measurement.size);
    measurement.tflops = 2 * std::pow(measurement.size, 3) / measurement.time_us / 1e6;
  };
  const auto class_of = [&](const analysis::Group& group) { return processors[bed.job.rank_of(group.front())]; };
  return sweep_groups(bed, run, {"gemm", analysis::intra_groups(bed.nodes, 1), std::move(sweep), add_rates, class_of});
}

Status note_copy_rates(const TestBed& bed, TestRun& run) {
  RW_ASSIGN(const devices::CopyRates own_rates, bed.gpu->measure_copies());
  RW_ASSIGN(const std::vector<devices::CopyRates> rates, bed.job.gather(own_rates));
  for (const auto& [name, rate] :
       {std::pair{"copy within a GPU, read plus written", &devices::CopyRates::device_gbs},
        std::pair{"copy from pinned host memory", &devices::CopyRates::host_to_device_gbs}}) {
    const auto [slowest, fastest] = std::ranges::minmax_element(rates, {}, rate);
    run.notes.push_back(fmt::format("{}: from {:.1f} GB/s on rank {} to {:.1f} GB/s on rank {}", name, (*slowest).*rate,
                                    bed.job.numbers()[slowest - rates.begin()], (*fastest).*rate,
                                    bed.job.numbers()[fastest - rates.begin()]));
  }
  return {};
}

Status measure_on_gpus(const TestBed& bed, TestRun& run) {
  RW_TRY(note_copy_rates(bed, run));
  RW_ASSIGN(const std::string complaint, first_complaint(bed, bed.gpu->make_gemm(1).status()));
  if (!complaint.empty()) {
    run.reason = fmt::format("{} cannot be used {}", bed.gpu->blas_name(), complaint);
    return {};
  }
  run.configuration = fmt::format("bf16 through {} on random data, all ranks at once; rank {} has GPU {}, {}",
                                  bed.gpu->blas_name(), bed.job.number(), bed.gpu->ordinal(), bed.gpu->name());
  measure::Sweep sweep;
  sweep.largest_size = topology::system::kUnlimited;
  sweep.make_workload = [&](std::uint64_t n) { return bed.gpu->make_gemm(n); };
  return sweep_orders(bed, run, sweep, bed.gpu->name(),
                      [](std::uint64_t n) { return 3 * n * n * reduce::kTypeBytes[RW_BF16]; });
}

Status measure_on_cpus(const TestBed& bed, TestRun& run) {
  const Result<measure::Blas> blas = measure::Blas::load();
  RW_ASSIGN(const std::string complaint, first_complaint(bed, blas.status()));
  if (!complaint.empty()) {
    run.reason = "OpenBLAS (the package libopenblas0) cannot be loaded " + complaint;
    return {};
  }
  const RankView& own = bed.ranks[bed.job.number()];
  const int threads = blas->set_threads(thread_share(bed.ranks, own));
  run.configuration = fmt::format("f32 on host memory, all ranks at once; rank {} has {} of {}", own.rank,
                                  count_of(threads, "thread"), blas->description());

  measure::Sweep sweep;
  sweep.largest_size =
      static_cast<std::uint64_t>(std::sqrt(bytes_to_spare(bed.nodes) / measure::GemmWorkload::bytes_for(1)));
  sweep.make_workload = [&](std::uint64_t n) -> Result<std::unique_ptr<devices::Workload>> {
    RW_ASSIGN(Mapping memory, Mapping::zeros(measure::GemmWorkload::bytes_for(n)));
    return {std::make_unique<measure::GemmWorkload>(*blas, n, std::move(memory))};
  };
  return sweep_orders(bed, run, sweep, fmt::format("{} of {}", threads, own.host.cpu ? own.host.cpu->model : ""),
                      measure::GemmWorkload::bytes_for);
}

}  // namespace

Status measure_gemm(const TestBed& bed, TestRun& run) {
  return bed.gpu != nullptr ? measure_on_gpus(bed, run) : measure_on_cpus(bed, run);
}

}  // namespace rw::tool::preflight::perf
