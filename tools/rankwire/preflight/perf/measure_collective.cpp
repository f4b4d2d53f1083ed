

#include <thread>

#include "plan/plan.hpp"
#include "rankwire/measure/collective_workload.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/perf/test_bed.hpp"

namespace rw::tool::preflight::perf {
namespace {

/// Two such buffers for each rank are already beyond any cache, so a larger size gives the same rate more slowly.
constexpr std::uint64_t kMaxHostDefaultMb = 256;

/// Enough that the 99th percentile is not just the slowest call.
constexpr measure::Repeats kLatencyRepeats = {20, 500};

/// Rank 0 of a team of two sends, and rank 1 receives.
class OneWay final : public devices::Workload {
 public:
  OneWay(std::unique_ptr<devices::CollectiveBackend> collectives, bool sends, const measure::CollectiveCall& call,
         measure::Buffers buffers)
      : collectives_(std::move(collectives)), sends_(sends), call_(call), buffers_(std::move(buffers)) {}

  void prepare(std::uint32_t seed) override {
    call_.data.seed = seed;
    devices::Pattern::of_rank(call_.data, sends_ ? 0 : 1).fill(buffers_.in(), call_.count);
    uploaded_ = buffers_.upload(buffers_.in(), bytes());
  }

  Status call() override {
    RW_TRY(uploaded_);
    RW_TRY(sends_ ? collectives_->send(place(), bytes(), 1) : collectives_->receive(place(), bytes(), 0));
    return collectives_->finish();
  }

  std::uint64_t count_wrong() const override {
    if (sends_) return 0;
    if (!buffers_.download(buffers_.in(), bytes()).ok()) return call_.count;
    return devices::Pattern::of_rank(call_.data, 0).count_wrong(buffers_.in(), call_.count);
  }

 private:
  std::byte* place() const { return buffers_.for_call(buffers_.in()); }
  std::size_t bytes() const { return call_.bytes(2); }

  std::unique_ptr<devices::CollectiveBackend> collectives_;
  bool sends_;
  measure::CollectiveCall call_;
  measure::Buffers buffers_;
  Status uploaded_;
};

/// Groups of one shape, which share a label.
struct Case {
  std::string label;
  std::vector<analysis::Pass> passes;
};

class CollectiveTest {
 public:
  CollectiveTest(const TestBed& bed, TestRun& run) : bed_(bed), run_(run), test_(*run.test) {}

  Status run() {
    const std::vector<Case> cases = list_cases();
    if (cases.empty()) return {};
    run_.configuration =
        fmt::format("bf16 in {} memory, out of place, {}", bed_.gpu != nullptr ? "device" : "ordinary host",
                    test_.scope == Scope::kJob ? "all ranks in one group" : "all groups at once");
    for (const Case& one : cases) {
      const double seconds = bed_.config.seconds_for(test_) / static_cast<double>(cases.size() * one.passes.size());
      for (const analysis::Pass& pass : one.passes) RW_TRY(run_pass(one.label, pass, seconds));
    }
    return {};
  }

 private:
  bool is(std::string_view token) const { return test_.token == token; }

  std::vector<Case> skip(std::string reason) const {
    run_.reason = std::move(reason);
    return {};
  }

  std::vector<Case> list_cases() const {
    if (bed_.config.backend == Backend::kNccl && bed_.nccl == nullptr) return skip("NCCL is not in use");
    if (test_.scope == Scope::kIntraNode) return intra_cases();
    if (test_.scope == Scope::kInterNode) return inter_cases();
    if (bed_.job.size() == 1) return skip("it needs two ranks");
    return {{fmt::format("{}-{}ranks", test_.title, bed_.job.size()), {{bed_.job.numbers()}}}};
  }

  std::vector<Case> intra_cases() const {
    std::size_t most_ranks = 0;
    for (const Node& node : bed_.nodes) most_ranks = std::max(most_ranks, node.ranks.size());
    std::vector<Case> cases;
    for (const std::uint64_t size : intra_group_sizes(bed_.config, static_cast<int>(most_ranks))) {
      cases.push_back({fmt::format("{}-{}ranks", test_.title, size), {analysis::intra_groups(bed_.nodes, size)}});
    }
    return cases.empty() ? skip("it needs a group of two ranks on a host") : cases;
  }

  std::vector<Case> inter_cases() const {
    const std::size_t nodes = bed_.nodes.size();
    if (nodes == 1) return skip("it needs two hosts, and the job has one");
    if (test_.is_one_way()) return {{"p2p-2nodes", analysis::p2p_pairs(bed_.nodes)}};
    if (test_.is_ring()) return {{fmt::format("ringsize={}", nodes), {analysis::rings(bed_.nodes)}}};
    std::vector<Case> cases;
    for (const std::uint64_t size : inter_group_sizes(bed_.config, test_, nodes)) {
      cases.push_back({fmt::format("{}-{}nodes", test_.title, size), analysis::inter_groups(bed_.nodes, size)});
    }
    return cases.empty() ? skip(fmt::format("--inter-group-sizes has no size from 2 to {}", nodes)) : cases;
  }

  std::uint64_t bytes_in(std::uint64_t size) const { return is("latency") ? size : size * kMebibyte; }

  measure::CollectiveCall call_for(std::uint64_t size, int ranks, bool by_nccl) const {
    measure::CollectiveCall call = {*test_.collective, {RW_BF16, RW_SUM, 0, bed_.any_order || by_nccl}};
    call.fit_count(bytes_in(size), ranks);
    return call;
  }

  measure::Sweep sweep_for(double seconds) const {
    measure::Sweep sweep;
    sweep.seconds = seconds;
    if (is("latency")) {
      for (std::uint64_t bytes = 8; bytes <= 64 << 10; bytes *= 2) sweep.sizes.push_back(bytes);
      sweep.repeats = kLatencyRepeats;
      return sweep;
    }
    const Sizes& sizes = bed_.config.sizes_for(test_, bed_.nodes.size());
    sweep.sizes = sizes.mb;
    sweep.sizes_may_shrink = !sizes.are_given;
    sweep.largest_size = bytes_to_spare(bed_.nodes) / 2 / kMebibyte;
    if (bed_.gpu == nullptr) sweep.largest_size = std::min(sweep.largest_size, kMaxHostDefaultMb);
    sweep.repeats = bed_.config.repeats;
    return sweep;
  }

  Result<std::unique_ptr<devices::Workload>> make_workload(const devices::Team& team, std::uint64_t size,
                                                           bool by_nccl) const {
    const devices::Accelerator* const gpu = by_nccl ? bed_.nccl : bed_.gpu;
    RW_ASSIGN(measure::Buffers buffers, measure::Buffers::make(gpu, bytes_in(size)));
    const measure::CollectiveCall call = call_for(size, team.size(), by_nccl);
    if (!test_.is_one_way()) return {std::make_unique<measure::CollectiveWorkload>(team, call, std::move(buffers))};
    RW_ASSIGN(auto collectives, devices::make_backend(team, gpu));
    return {std::make_unique<OneWay>(std::move(collectives), team.rank() == 0, call, std::move(buffers))};
  }

  /// Within a node, only groups in the same place are wired alike. Between nodes, relayed routes differ in length.
  std::string class_of(const analysis::Group& group) const {
    if (test_.scope != Scope::kIntraNode) return bed_.plan.has_relays() ? "" : std::to_string(group.size());
    const std::vector<int>& local = bed_.nodes[node_of(bed_.nodes, group.front())].ranks;
    return group.size() == 1 ? ""
                             : fmt::format("{} from {} of {}", group.size(),
                                           std::ranges::find(local, group.front()) - local.begin(), local.size());
  }

  Status sweep_in(const devices::Team& team, const std::string& label, const analysis::Pass& pass, double seconds,
                  bool by_nccl) const {
    measure::Sweep sweep = sweep_for(seconds);
    sweep.make_workload = [&](std::uint64_t size) { return make_workload(team, size, by_nccl); };
    const auto add_rates = [&](Measurement& measurement) {
      const int ranks = static_cast<int>(measurement.samples.size());
      measurement.by_nccl = by_nccl;
      measurement.bytes = call_for(measurement.size, ranks, by_nccl).bytes(ranks);
      measurement.busbw_gbs = bus_gbs(*test_.collective, ranks, measurement.bytes, measurement.time_us);
      if (is("latency")) measurement.p99_us = std::ranges::max(measurement.samples, {}, &RankSample::p99_us).p99_us;
    };
    return sweep_groups(bed_, run_,
                        {label, pass, std::move(sweep), add_rates, std::bind_front(&CollectiveTest::class_of, this)});
  }

  Status run_pass(const std::string& label, const analysis::Pass& pass, double seconds) const {
    const auto sweep_backends = [&](const devices::Team& team) -> Status {
      if (bed_.config.backend != Backend::kNccl) RW_TRY(sweep_in(team, label, pass, seconds, false));
      return bed_.nccl != nullptr ? sweep_in(team, label + "-nccl", pass, seconds, true) : Status();
    };
    const devices::Team& whole = bed_.job;
    if (pass.front() == whole.numbers()) return sweep_backends(whole);

    const analysis::Group* own = group_of(pass, whole.number());
    RW_ASSIGN(std::optional<devices::Team> part, whole.split(own != nullptr ? *own : analysis::Group()));
    // The job hears of a failure before the group ends, or the end of the group would be taken for its cause.
    if (const Status swept = sweep_backends(part ? *part : whole); !swept.ok()) return bed_.job.give_up(swept);
    if (bed_.gpu == nullptr) return {};

    std::array had_nccl = {part && bed_.gpu->has_vendor_communicator(*part) ? 1.0 : 0.0};
    part.reset();
    RW_TRY(bed_.job.take_maximum(had_nccl));
    if (had_nccl.front() > 0) std::this_thread::sleep_for(from_seconds(bed_.config.cleanup_delay_seconds));
    return {};
  }

  const TestBed& bed_;
  TestRun& run_;
  const PerfTest& test_;
};

}  // namespace

Status measure_collective(const TestBed& bed, TestRun& run) { return CollectiveTest(bed, run).run(); }

}  // namespace rw::tool::preflight::perf
