#include "diagnose/measure.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/deadline.hpp"
#include "diagnose/collective_workload.hpp"
#include "diagnose/gemm_workload.hpp"
#include "diagnose/sweep.hpp"
#include "diagnose/units.hpp"
#include "reduce/types.hpp"

namespace rw {
namespace {

using Group = std::vector<int>;
using NewWorkload = Result<std::unique_ptr<Workload>>;

/// Two such buffers for each rank are already beyond any cache, so a larger size gives the same rate more slowly.
constexpr std::uint64_t kLargestDefaultMb = 256;

/// The memory that a rank's default sizes may take: together, a quarter of what the tightest node has to spare.
std::uint64_t bytes_to_spare(const std::vector<Node>& nodes) {
  std::uint64_t bytes = kUnlimited;
  for (const Node& node : nodes)
    bytes = std::min<std::uint64_t>(bytes, node.host.usable_bytes() / 4 / node.ranks.size());
  return bytes;
}

/// Each node's ranks, cut into runs of `size`. What is left over forms a smaller group, so no rank goes untested.
std::vector<Group> intra_groups(const std::vector<Node>& nodes, std::size_t size) {
  std::vector<Group> groups;
  for (const Node& node : nodes) {
    for (std::size_t i = 0; i < node.ranks.size(); ++i) {
      if (i % size == 0) groups.emplace_back();
      groups.back().push_back(node.ranks[i]);
    }
  }
  return groups;
}

/// Runs the sweep in all groups at once. `add_rates` completes one group's measurement.
Status sweep_groups(const TestBed& bed, TestRun& run, const std::string& label, const std::vector<Group>& groups,
                    Sweep sweep, const std::function<void(Measurement&)>& add_rates) {
  sweep.repeats = bed.config.repeats;
  sweep.record = [&](const SweepPoint& point) {
    for (const Group& group : groups) {
      Measurement measurement = {label, point.size, 0, point.repeats.warmup, point.repeats.iterations};
      for (const int rank : group) {
        const RankSample& sample = measurement.samples.emplace_back(point.samples[rank]);
        measurement.time_us = std::max(measurement.time_us, sample.median_us);
        measurement.wrong += sample.wrong;
      }
      add_rates(measurement);
      run.measurements.push_back(std::move(measurement));
    }
    bed.on_progress(run, std::span(run.measurements).last(groups.size()));
  };
  RW_ASSIGN(const std::string changes, run_sweep(bed.job, sweep));
  if (!changes.empty()) run.notes.push_back(label + ": " + changes);
  return {};
}

/// The same product on the GPUs, and their copy rates.
Status measure_gpus(const TestBed& bed, TestRun& run) {
  const Result<CopyRates> own_rates = bed.gpu->measure_copies();
  RW_TRY(own_rates.status());
  RW_ASSIGN(const std::vector<CopyRates> rates, bed.job.gather(*own_rates));
  for (const auto& [name, rate] : {std::pair{"copy within a GPU, read plus written", &CopyRates::device_gbs},
                                   std::pair{"copy from pinned host memory", &CopyRates::host_to_device_gbs}}) {
    const auto [slowest, fastest] =
        std::minmax_element(rates.begin(), rates.end(), [rate = rate](auto& a, auto& b) { return a.*rate < b.*rate; });
    run.notes.push_back(fmt::format("{}: from {:.1f} GB/s on rank {} to {:.1f} GB/s on rank {}", name, (*slowest).*rate,
                                    slowest - rates.begin(), (*fastest).*rate, fastest - rates.begin()));
  }

  RW_ASSIGN(const std::vector<std::string> complaints, bed.job.gather(bed.gpu->make_gemm(1).status().message()));
  for (const RankView& facts : bed.ranks) {
    if (complaints[facts.rank].empty()) continue;
    run.reason =
        fmt::format("{} cannot be used on {}: {}", bed.gpu->blas_name(), facts.host.name, complaints[facts.rank]);
    return {};
  }
  run.configuration = fmt::format("bf16 through {} on random data, all ranks at once; rank {} has GPU {}, {}",
                                  bed.gpu->blas_name(), bed.job.rank(), bed.gpu->ordinal(), bed.gpu->name());
  Sweep sweep;
  sweep.sizes = {1024, 2048, 4096, 8192, 10240};
  sweep.sizes_may_shrink = true;
  sweep.largest_size = sweep.sizes.back();
  sweep.pilot_size = 512;
  sweep.cost_exponent = 3;
  sweep.seconds = bed.config.seconds_per_test;
  sweep.make_workload = [&](std::uint64_t n) { return bed.gpu->make_gemm(n); };
  return sweep_groups(bed, run, "gemm", intra_groups(bed.nodes, 1), sweep, [](Measurement& measurement) {
    measurement.bytes = 3 * measurement.size * measurement.size * kTypeBytes[RW_BF16];
    measurement.tflops = 2 * std::pow(measurement.size, 3) / measurement.time_us / 1e6;
  });
}

Status measure_gemm(const TestBed& bed, TestRun& run) {
  const Result<Blas> blas = Blas::load();
  RW_ASSIGN(const std::vector<std::string> complaints, bed.job.gather(blas.status().message()));
  for (const RankView& facts : bed.ranks) {
    if (complaints[facts.rank].empty()) continue;
    run.reason = fmt::format("OpenBLAS (the package libopenblas0) cannot be loaded on {}: {}", facts.host.name,
                             complaints[facts.rank]);
    return {};
  }
  const int threads = thread_share(bed.ranks, bed.ranks[bed.job.rank()]);
  blas->set_threads(threads);
  run.configuration = fmt::format("f32 on host memory, all ranks at once; rank {} has {} of {}", bed.job.rank(),
                                  count_of(threads, "thread"), blas->description());

  Sweep sweep;
  sweep.sizes = {1024, 2048, 4096, 8192, 10240};
  sweep.sizes_may_shrink = true;
  sweep.largest_size = static_cast<std::uint64_t>(std::sqrt(bytes_to_spare(bed.nodes) / GemmWorkload::bytes_for(1)));
  sweep.pilot_size = 512;
  sweep.cost_exponent = 3;
  sweep.seconds = bed.config.seconds_per_test;
  sweep.make_workload = [&](std::uint64_t n) -> NewWorkload {
    RW_ASSIGN(Mapping memory, Mapping::zeros(GemmWorkload::bytes_for(n)));
    return {std::make_unique<GemmWorkload>(*blas, n, std::move(memory))};
  };
  return sweep_groups(bed, run, "gemm", intra_groups(bed.nodes, 1), sweep, [](Measurement& measurement) {
    measurement.bytes = GemmWorkload::bytes_for(measurement.size);
    measurement.tflops = 2 * std::pow(measurement.size, 3) / measurement.time_us / 1e6;
  });
}

Status measure_in_groups(const TestBed& bed, const Team& job, TestRun& run, std::uint64_t group_size, double seconds) {
  const bool by_nccl = &job == bed.nccl_job;
  const std::vector<Group> groups = intra_groups(bed.nodes, group_size);
  std::optional<Team> part;
  if (groups.size() > 1) {
    const auto is_own = [&](const Group& group) { return std::count(group.begin(), group.end(), bed.job.rank()) > 0; };
    RW_ASSIGN(part, job.split(*std::find_if(groups.begin(), groups.end(), is_own)));
  }
  const Team& team = part ? *part : job;
  const auto call_for = [&](std::uint64_t size_mb, int ranks) {
    CollectiveCall call = {*run.test->collective, {RW_BF16, RW_SUM, 0, bed.any_order || by_nccl}};
    call.fit_count(size_mb * kMebibyte, ranks);
    return call;
  };

  Sweep sweep;
  sweep.sizes = bed.config.intra_sizes_mb;
  sweep.sizes_may_shrink = !bed.config.intra_sizes_given;
  sweep.largest_size = std::min(kLargestDefaultMb, bytes_to_spare(bed.nodes) / 2 / kMebibyte);
  sweep.seconds = seconds;
  sweep.make_workload = [&](std::uint64_t size_mb) -> NewWorkload {
    RW_ASSIGN(Buffers buffers, bed.gpu != nullptr ? Buffers::with_twin(*bed.gpu, size_mb * kMebibyte)
                                                  : Buffers::ordinary(size_mb * kMebibyte));
    return {std::make_unique<CollectiveWorkload>(team, call_for(size_mb, team.size()), std::move(buffers))};
  };
  const std::string label = fmt::format("{}-{}ranks{}", run.test->title, group_size, by_nccl ? "-nccl" : "");
  return sweep_groups(bed, run, label, groups, sweep, [&](Measurement& measurement) {
    const int ranks = static_cast<int>(measurement.samples.size());
    measurement.by_nccl = by_nccl;
    measurement.bytes = call_for(measurement.size, ranks).bytes(ranks);
    measurement.busbw_gbs = bus_gbs(*run.test->collective, ranks, measurement.bytes, measurement.time_us);
  });
}

Status measure_intra_node(const TestBed& bed, TestRun& run) {
  std::size_t most_ranks = 0;
  for (const Node& node : bed.nodes) most_ranks = std::max(most_ranks, node.ranks.size());
  const std::vector<std::uint64_t> sizes = intra_group_sizes(bed.config, static_cast<int>(most_ranks));
  if (sizes.empty()) {
    run.reason = "it needs a group of two ranks on a host";
    return {};
  }
  run.configuration = fmt::format("bf16 in {} memory, out of place, all groups at once",
                                  bed.gpu != nullptr ? "device" : "ordinary host");
  const double seconds = bed.config.seconds_per_test / static_cast<double>(sizes.size());
  for (const std::uint64_t size : sizes) {
    if (bed.config.backend != Backend::kNccl) RW_TRY(measure_in_groups(bed, bed.job, run, size, seconds));
    if (bed.nccl_job != nullptr) RW_TRY(measure_in_groups(bed, *bed.nccl_job, run, size, seconds));
  }
  return {};
}

/// A test that cannot run gives its reason and measures nothing.
Status measure(const TestBed& bed, TestRun& run) {
  if (run.test->scope == Scope::kRank) return bed.gpu != nullptr ? measure_gpus(bed, run) : measure_gemm(bed, run);
  if (run.test->scope == Scope::kIntraNode) return measure_intra_node(bed, run);
  run.reason = bed.nodes.size() == 1 ? "it needs two hosts, and the job has one"
                                     : "this version does not measure the links between hosts";
  return {};
}

void add_use(std::vector<LinkUse>& uses, const LinkUse& use) {
  for (LinkUse& known : uses) {
    if (std::tie(known.transport, known.reason, known.host) == std::tie(use.transport, use.reason, use.host)) {
      known.pairs += use.pairs;
      return;
    }
  }
  uses.push_back(use);
}

}  // namespace

Status run_test(const TestBed& bed, TestRun& run) {
  const Clock::time_point start = Clock::now();
  run.reason.clear();
  Status status = measure(bed, run);
  run.seconds = to_seconds(Clock::now() - start);

  const auto is_wrong = [](const Measurement& measurement) { return measurement.wrong > 0; };
  if (!status.ok() || std::any_of(run.measurements.begin(), run.measurements.end(), is_wrong)) {
    run.outcome = Outcome::kFailed;
    run.reason = status.ok() ? "the data was wrong" : "the job failed while it ran";
  } else {
    run.outcome = run.measurements.empty() ? Outcome::kSkipped : Outcome::kPassed;
  }
  return status;
}

Result<std::vector<LinkUse>> survey_links(const Team& job, const std::string& own_host, Memory memory) {
  RW_ASSIGN(const std::vector<std::string> hosts, job.gather(own_host));
  std::vector<LinkUse> own;
  for (int peer = job.rank() + 1; peer < job.size(); ++peer) {
    const bool on_host = memory == Memory::kHost;
    add_use(own, {on_host ? rw_comm_transport(job.handle(), peer) : rw_comm_device_transport(job.handle(), peer),
                  on_host ? rw_comm_transport_reason(job.handle(), peer) : rw_comm_device_reason(job.handle()),
                  hosts[peer] == own_host ? own_host : "", 1});
  }
  RW_ASSIGN(const auto everyones, job.gather(own));
  std::vector<LinkUse> all;
  for (const std::vector<LinkUse>& uses : everyones) {
    for (const LinkUse& use : uses) add_use(all, use);
  }
  return all;
}

}  // namespace rw
