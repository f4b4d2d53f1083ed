#include "rankwire/smoke/node_verdict.hpp"

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"
#include "util/text.hpp"

namespace rw::tool::smoke {
namespace {

// Primus's minimums, for a node that needs RDMA or GPUs.
constexpr double kMinLockedGib = 32;
constexpr double kMinShmGib = 8;

/// A link is as good as its best sample, and a slowdown counts only if it lasts.
void merge_samples(const std::vector<GpuHealth>& samples, GpuHealth& health) {
  const GpuHealth& last = samples.back();
  health.uncorrected_errors = std::max(health.uncorrected_errors, last.uncorrected_errors);
  health.corrected_errors = std::max(health.corrected_errors, last.corrected_errors);
  health.temperature_c = last.temperature_c;
  health.power_w = last.power_w;
  health.clock_mhz = last.clock_mhz;
  const std::optional<unsigned> slot_width = health.link.max_width;  // A sample knows only the card's.
  health.link = last.link;
  if (slot_width) health.link.max_width = slot_width;
  health.slowdowns = last.slowdowns;
  for (const GpuHealth& sample : samples) {
    health.link.width = std::max(health.link.width, sample.link.width);
    health.link.generation = std::max(health.link.generation, sample.link.generation);
    if (sample.slowdowns && sample.slowdowns->empty()) health.slowdowns = sample.slowdowns;
  }
}

/// So that preflight's rules see each GPU as it was under load.
void update_health(topology::Machine& machine, const std::vector<GpuEvidence>& gpus) {
  for (const GpuEvidence& gpu : gpus) {
    const std::vector<GpuHealth>& samples = gpu.trial.under_load;
    // The partitions of an AMD GPU share its bus id, and its health.
    for (topology::MachineGpu& each : machine.gpus) {
      if (!samples.empty() && each.health && each.health->bus_id == samples.back().bus_id)
        merge_samples(samples, *each.health);
    }
  }
}

GpuResult summarise(const GpuEvidence& evidence, const topology::MachineGpu& gpu) {
  const GpuTrial& trial = evidence.trial;
  return {evidence.gpu,
          evidence.timed_out     ? "TIMEOUT"
          : !trial.fault.empty() ? "FAIL"
          : trial.ran            ? "PASS"
                                 : "SKIP",
          trial.fault.empty() ? trial.untested : trial.fault,
          evidence.seconds,
          gpu.name,
          gpu.mig == true ? std::nullopt : gpu.memory_bytes,
          gpu.health.value_or(GpuHealth{gpu.bus_id}),
          !trial.under_load.empty(),
          trial.gemm_tflops,
          trial.copy_gbs};
}

CheckResult check_gpu_count(const Evidence& evidence, const SmokeConfig& config) {
  const char* const remedy = "Compare rankwire topo with lspci, and check which GPUs the job was given.";
  if (!evidence.gpus.ok()) {
    const std::string detail = "the job's GPUs cannot be told: " + evidence.gpus.status().message();
    return config.skip_gpu_tests ? CheckResult::unknown(detail) : CheckResult::found(Code::kMissingGpu, detail, remedy);
  }
  const std::string detail = "a job gets " + count_of(evidence.gpus->size(), "GPU");
  if (!config.expected_gpus) return CheckResult::skipped(detail + ", and no number was expected");
  if (std::ssize(*evidence.gpus) >= *config.expected_gpus) return CheckResult::passed(detail);
  return CheckResult::found(Code::kMissingGpu, fmt::format("{}, and {} were expected", detail, *config.expected_gpus),
                            remedy);
}

CheckResult check_tools(const std::vector<Tool>& tools, const std::string& required) {
  std::vector<std::string_view> missing = split(required, ',');
  if (missing.empty()) return CheckResult::skipped("no tool is required");
  std::erase_if(missing, [&](std::string_view name) {
    return std::ranges::any_of(tools, [&](const Tool& tool) { return tool.name == name && !tool.path.empty(); });
  });
  if (missing.empty()) return CheckResult::passed("every required tool is on the PATH");
  return CheckResult::found(Code::kMissingTool, "the PATH lacks " + listed(missing),
                            "Install it, or correct the job's PATH.");
}

CheckResults check_log(const Evidence& evidence, const SmokeConfig& config) {
  if (!evidence.kernel_log) return {{"kernel-log", CheckResult::skipped("--skip-dmesg was given")}};
  if (!evidence.kernel_log->ok())
    return {{"kernel-log", CheckResult::unknown(evidence.kernel_log->status().message())}};
  return check_kernel_log(**evidence.kernel_log, 60 * config.kernel_log_minutes);
}

class NodeJudge {
 public:
  NodeJudge(Evidence evidence, const SmokeConfig& config) : evidence_(std::move(evidence)), config_(config) {}

  NodeResult judge() && {
    describe_node();
    inspection_ = checks::inspect({evidence_.node}, {Section::kHost, Section::kGpu, Section::kNetwork}, policy());
    record(Section::kGpu, {{"gpu-count", check_gpu_count(evidence_, config_)}});
    record(Section::kGpu, check_trials(result_, config_));
    record(Section::kNetwork, check_ports(result_.ports, port_list_, config_.expected_ports));
    record(Section::kHost, checks::check_minimums(evidence_.node, inspection_.policy));
    record(Section::kHost, check_log(evidence_, config_));
    record(Section::kHost, {{"tools", check_tools(evidence_.tools, config_.required_tools)}});
    result_.findings = std::move(inspection_.findings);
    result_.checks = std::move(inspection_.checks);
    note_unknowns();
    std::ranges::stable_sort(result_.findings, std::greater(), &Finding::level);
    return std::move(result_);
  }

 private:
  bool needs_gpus() const { return config_.expected_gpus ? *config_.expected_gpus > 0 : evidence_.node.has_gpus(); }

  /// Many Ethernet adapters offer RDMA that a node of CPUs never uses, and a workstation's may have no cable. A node
  /// that has lost all the links that its peers have shows as drift.
  bool needs_rdma() const {
    if (host_.machine.network.rdma_ports.empty() || config_.expected_ports == 0) return false;
    return config_.expected_ports || !port_list_.empty() ||
           (needs_gpus() && std::ranges::any_of(result_.ports, &PortResult::is_selected));
  }

  void describe_node() {
    const std::vector<GpuEvidence> gpus = evidence_.gpus.ok() ? *evidence_.gpus : std::vector<GpuEvidence>();
    update_health(evidence_.node.host.machine, gpus);
    evidence_.node.ranks.resize(std::max<std::size_t>(gpus.size(), 1));
    const topology::Machine& machine = host_.machine;
    for (const GpuEvidence& gpu : gpus) result_.gpus.push_back(summarise(gpu, machine.gpus.at(gpu.gpu)));
    result_.expected_gpus = config_.expected_gpus;
    result_.all_reduce = evidence_.all_reduce;
    result_.ports = select_ports(host_, port_list_);
    result_.fingerprint = checks::fingerprint_of(host_, plan::NameFilter(port_list_));
    std::optional<std::uint64_t> mtu;
    for (const PortResult& port : result_.ports) {
      if (port.is_selected && port.mtu) mtu = std::min(*port.mtu, mtu.value_or(*port.mtu));
    }
    if (mtu) result_.fingerprint.push_back({"rdma_mtu", std::to_string(*mtu)});
    result_.locked_bytes = host_.limits.locked_bytes;
    result_.shm_free_bytes = host_.limits.shm_free_bytes;
    if (evidence_.node.has_gpus()) result_.driver_seconds = host_.driver_seconds;
    result_.tools = evidence_.tools;
  }

  checks::Policy policy() const {
    checks::Policy policy = {{}, busy_rules_of(config_), config_.min_locked_gib, config_.min_shm_gib};
    if (needs_gpus()) policy.required.insert(Requirement::kGpus);
    if (needs_gpus() && !config_.allow_foreign_processes) policy.required.insert(Requirement::kExclusiveGpus);
    if (needs_rdma()) policy.required.insert(Requirement::kRdma);
    if (config_.strict) policy.required.insert(Requirement::kCoverage);
    if (!policy.min_locked_gib && needs_rdma() && !host_.locks_beyond_limit()) policy.min_locked_gib = kMinLockedGib;
    if (!policy.min_shm_gib && needs_gpus()) policy.min_shm_gib = kMinShmGib;
    policy.judges_idle_links = std::ranges::none_of(result_.gpus, &GpuResult::was_loaded);
    return policy;
  }

  void note_unknowns() {
    std::vector<std::string> unknown;
    for (const Check& check : result_.checks) {
      if (check.outcome == Outcome::kUnknown) unknown.push_back(fmt::format("{} ({})", check.name, check.detail));
    }
    if (unknown.empty()) return;
    result_.findings.push_back(make_finding(Code::kUnchecked, inspection_.policy.level_of(Code::kUnchecked),
                                            {host_.name}, "these checks could not tell: " + listed(unknown, "; "),
                                            "Some need root, or a container that is shown more of its host."));
  }

  void record(Section section, const CheckResults& results) { inspection_.record(host_.name, section, results); }

  Evidence evidence_;
  const SmokeConfig& config_;
  const topology::HostFacts& host_ = evidence_.node.host;
  const std::string port_list_ = config_.port_list.value_or(evidence_.node.variable("NCCL_IB_HCA"));
  NodeResult result_ = {host_.name};
  checks::Inspection inspection_;
};

}  // namespace

checks::BusyRules busy_rules_of(const SmokeConfig& config) {
  checks::BusyRules rules;
  rules.expects_jobs = config.is_in_use;
  rules.used_bytes = static_cast<std::uint64_t>(config.busy_gib * 1024 * kMebibyte);
  if (!config.allowed_processes) return rules;
  const std::vector<std::string_view> names = split(*config.allowed_processes, ',');
  rules.allowed_processes = {names.begin(), names.end()};
  return rules;
}

NodeResult judge_node(Evidence evidence, const SmokeConfig& config) {
  return NodeJudge(std::move(evidence), config).judge();
}

}  // namespace rw::tool::smoke
