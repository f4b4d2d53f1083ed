// Made-up results of a preflight run.
#pragma once

#include <cmath>
#include <random>
#include <set>

#include "plan/clusters.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::test {

/// Hosts with an RDMA port on each of `rails` switches.
inline plan::PlanInputs switched(int count, int ranks_each, int rails) {
  plan::PlanInputs inputs = hosts(count, ranks_each, 1);
  for (int host = 0; host < count; ++host) {
    for (int rail = 0; rail < rails; ++rail) {
      add_port(inputs.host_infos[host], fmt::format("eth{}", rail), fmt::format("10.{}.0.{}/24", rail + 1, host + 1),
               fmt::format("mlx5_{}", rail), 400);
    }
  }
  return inputs;
}

inline const tool::PerfTest* test_named(std::string_view token) {
  return &*std::ranges::find(tool::kPerfTests, token, &tool::PerfTest::token);
}

inline tool::Measurement measured(const std::string& label, const std::vector<int>& ranks, std::uint64_t size_mb,
                                  double gbs) {
  tool::Measurement measurement = {label, size_mb, size_mb << 20, 5, 20};
  measurement.time_us = static_cast<double>(measurement.bytes) / gbs / 1e3;
  measurement.busbw_gbs = gbs;
  for (const int rank : ranks) measurement.samples.push_back({rank, measurement.time_us, 0, 0, 0.25});
  return measurement;
}

/// A healthy default run on the hosts of a plan, whose hosts all have as many ranks.
class MadeUpRun {
 public:
  explicit MadeUpRun(const plan::PlanInputs& inputs)
      : nodes_(static_cast<int>(inputs.host_infos.size())), each_(static_cast<int>(inputs.ranks.size()) / nodes_) {
    diagnosis_.generated = "2026-01-02T03:04:05+0000";
    diagnosis_.world_size = nodes_ * each_;
    diagnosis_.sections = {tool::Section::kHost, tool::Section::kGpu, tool::Section::kNetwork};
    diagnosis_.plan = std::make_shared<const plan::Plan>(plan_of(inputs));
    for (const plan::HostInfo& host_info : inputs.host_infos) {
      tool::Node node = {{}, {}, run_of(static_cast<int>(diagnosis_.nodes.size()) * each_, each_)};
      node.host.name = host_info.host;
      node.host.machine.network = host_info.machine.network;
      diagnosis_.nodes.push_back(node);
      diagnosis_.checks.push_back(
          {"memory", tool::Section::kHost, host_info.host, tool::Outcome::kPassed, "2 TiB are available"});
    }
  }

  tool::Diagnosis take() && {
    add_gemm();
    for (const std::string op : {"allreduce", "alltoall"}) {
      tool::TestRun& run = start("intra-" + op);
      for (int size = 2; size <= each_; size *= 2)
        sweep(run, fmt::format("{}-{}ranks", op, size), groups_of(size), 40.0 * size);
    }
    for (const std::string op : {"allreduce", "alltoall"}) {
      tool::TestRun& run = start("inter-" + op, true);
      for (const int size : std::set{2, std::min(4, nodes_), nodes_}) {
        sweep(run, fmt::format("{}-{}nodes", op, size), groups_of(size * each_), 49 - 2 * std::log2(size));
      }
    }
    add_sends();
    add_latency();
    for (const std::string token : {"allgather", "reduce-scatter"}) {
      sweep(start(token, true), fmt::format("{}-{}ranks", token, nodes_ * each_), groups_of(nodes_ * each_), 44);
    }
    add_scan();
    return std::move(diagnosis_);
  }

 private:
  using Groups = std::vector<std::vector<int>>;

  static std::vector<int> run_of(int first, int count, int step = 1) {
    std::vector<int> ranks(count);
    for (int i = 0; i < count; ++i) ranks[i] = first + i * step;
    return ranks;
  }

  Groups groups_of(int size) const {
    Groups groups;
    for (int first = 0; first + size <= nodes_ * each_; first += size) groups.push_back(run_of(first, size));
    return groups;
  }

  double noisy(double value) { return value * (1 - static_cast<double>(random_() % 100) / 2000); }

  tool::TestRun& start(const std::string& token, bool has_limit = false) {
    tool::TestRun& run = diagnosis_.tests.emplace_back(
        tool::TestRun{test_named(token), tool::Outcome::kPassed, "", "bf16 in device memory"});
    if (has_limit) run.limit = {50, "the nominal speed of one rail"};
    return run;
  }

  void sweep(tool::TestRun& run, const std::string& label, const Groups& groups, double peak) {
    for (std::uint64_t size = 2; size <= 1024; size *= 2) {
      for (const auto& ranks : groups)
        run.measurements.push_back(measured(label, ranks, size, noisy(peak * size / (size + 12))));
    }
  }

  void add_gemm() {
    tool::TestRun& run = start("gemm");
    for (const std::uint64_t n : {1024, 2048, 4096, 8192, 10240}) {
      for (const auto& ranks : groups_of(1))
        run.measurements.emplace_back(measured("gemm", ranks, n, 900)).tflops = noisy(800.0 * n / (n + 1500));
    }
  }

  void add_sends() {
    Groups pairs;
    for (int rank = 0; rank < nodes_ / 2 * 2 * each_; ++rank)
      pairs.push_back({rank, rank + (rank / each_ % 2 == 0 ? each_ : -each_)});
    sweep(start("inter-p2p", true), "p2p-2nodes", pairs, 48);
    Groups rings;
    for (int local = 0; local < each_; ++local) rings.push_back(run_of(local, nodes_, each_));
    sweep(start("inter-ring-p2p", true), fmt::format("ringsize={}", nodes_), rings, 46);
  }

  void add_latency() {
    tool::TestRun& run = start("latency");
    for (std::uint64_t bytes = 8; bytes <= 65536; bytes *= 2) {
      tool::Measurement& one = run.measurements.emplace_back(
          measured(fmt::format("latency-{}ranks", nodes_ * each_), run_of(0, nodes_ * each_), bytes, 1));
      one.time_us = noisy(12 + static_cast<double>(bytes) / 3000);
      one.p99_us = one.time_us * 1.6;
    }
  }

  /// Above 64 nodes it is a sample.
  void add_scan() {
    tool::TestRun& run = start("link-scan", true);
    const plan::Plan& plan = *diagnosis_.plan;
    const plan::Cabling& cabling = plan.cabling(plan.uses(Transport::kVerbs) ? Transport::kVerbs : Transport::kTcp);
    for (int a = 0; a < nodes_; ++a) {
      for (int b = 0; b < nodes_; ++b) {
        if (a == b || (nodes_ > 64 && (a + b) % 4 != 1)) continue;
        for (const plan::Rail& rail : cabling.rails(a, b)) {
          run.rails.push_back({diagnosis_.nodes[a].host.name, diagnosis_.nodes[b].host.name, rail.near->name(),
                               rail.far->name(), "verbs", rail.subnet->name, 50.0, 1 << 28, noisy(48.5)});
        }
      }
    }
  }

  int nodes_;
  int each_;
  std::minstd_rand random_;
  tool::Diagnosis diagnosis_;
};

/// Makes the rails that `is_hit` picks half as fast, as a retest has confirmed.
inline void slow_down(tool::Diagnosis& diagnosis, const auto& is_hit) {
  for (tool::RailRate& rail : diagnosis.tests.back().rails) {
    if (!is_hit(rail)) continue;
    rail.retest = {rail.gbs / 2, rail.gbs, false, 3, true};
    rail.gbs /= 2;
  }
}

}  // namespace rw::test
