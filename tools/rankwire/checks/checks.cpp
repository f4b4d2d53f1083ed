#include "rankwire/checks/checks.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "rankwire/checks/drift.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::checks {
namespace {

/// Of locked and of shared memory, where the policy requires no amount.
constexpr double kAdvisedGib = 1;

bool has_pci_gpus(const Node& node) { return node.host.machine.cards && !node.host.machine.cards->empty(); }

CheckResult check_memory(const Node& node) {
  const topology::MemoryFacts& memory = node.host.memory;
  if (!memory.total_bytes || !memory.available_bytes) return CheckResult::unknown("/proc/meminfo cannot be read");
  const std::string detail =
      fmt::format("{} of {} is available", show_bytes(*memory.available_bytes), show_bytes(*memory.total_bytes));
  if (*memory.available_bytes >= *memory.total_bytes / 10) return CheckResult::passed(detail);
  return CheckResult::found(Code::kLowMemory, "only " + detail,
                            "Find what holds the memory: ps -eo pid,rss,comm --sort=-rss");
}

CheckResult check_cpus(const Node& node) {
  const double cpus = usable_cpus(node.host.limits);
  if (cpus == 0) return CheckResult::unknown("the affinity mask cannot be read");
  const int ranks = static_cast<int>(node.ranks.size());
  const int threads = node.host.cpu ? node.host.cpu->threads : static_cast<int>(node.host.limits.allowed_cpus.size());
  const std::string detail =
      fmt::format("{} may use {:.3g} of the host's {}", count_of(ranks, "rank"), cpus, count_of(threads, "CPU"));
  // A rank wants a second CPU for its network thread. That is worth a warning only where the host has plenty to give.
  if (cpus >= ranks && (cpus >= 2 * ranks || threads < 4 * cpus)) return CheckResult::passed(detail);
  return CheckResult::found(Code::kTooFewCores, detail,
                            threads < ranks
                                ? fmt::format("Start at most {} on this host.", count_of(threads, "rank"))
                                : fmt::format("Widen the job's CPU quota or affinity: srun -c {} for each rank, docker "
                                              "run --cpus {}, or mpirun --bind-to none.",
                                              threads / ranks, threads));
}

bool falls_short(std::uint64_t bytes, std::optional<double> required_gib) {
  return bytes < static_cast<std::uint64_t>(required_gib.value_or(kAdvisedGib) * 1024 * kMebibyte);
}

CheckResult check_shared_memory(const Node& node, std::optional<double> required_gib) {
  if (required_gib == 0) return CheckResult::skipped("no least amount is set for the free space in /dev/shm");
  const auto& free_bytes = node.host.limits.shm_free_bytes;
  if (!free_bytes) return CheckResult::unknown("/dev/shm cannot be examined");
  const std::string amount = show_bytes(*free_bytes);
  const std::string detail =
      required_gib ? "the free space in /dev/shm is " + amount : "/dev/shm has " + amount + " free";
  if (!falls_short(*free_bytes, required_gib)) return CheckResult::passed(detail);
  if (required_gib) {
    return {Outcome::kFailed, fmt::format("{}, under {:g} GiB", detail, *required_gib), Code::kSmallShm,
            "Remove what old jobs left there, or give the container more: --shm-size."};
  }
  return {node.has_gpus() ? Outcome::kWarned : Outcome::kPassed,
          detail + "; Rankwire does not use it, but NCCL and PyTorch's data loaders do", Code::kSmallShm,
          "Give the container more: docker run --shm-size 8g, or --ipc host."};
}

CheckResult check_locked_memory(const Node& node, std::optional<double> required_gib) {
  if (required_gib == 0) return CheckResult::skipped("no least amount is set for the limit on locked memory");
  if (!required_gib && node.host.machine.network.rdma_ports.empty())
    return CheckResult::skipped("no RDMA device needs locked memory");
  const auto& limit = node.host.limits.locked_bytes;
  if (!limit) return CheckResult::unknown("/proc/self/limits cannot be read");
  const std::string detail =
      fmt::format("the limit on locked memory {}is {}", required_gib ? "" : "inside the rank ", show_bytes(*limit));
  if (!falls_short(*limit, required_gib)) return CheckResult::passed(detail);
  const std::string remedy =
      fmt::format("Raise it{}: docker run --ulimit memlock=-1, or LimitMEMLOCK=infinity for slurmd.",
                  required_gib ? "" : " where the ranks start");
  if (required_gib)
    return {Outcome::kFailed, fmt::format("{}, under {:g} GiB", detail, *required_gib), Code::kLowMemlock, remedy};
  if (node.host.locks_beyond_limit()) return CheckResult::passed(detail + ", but the rank is exempt from it");
  return CheckResult::found(Code::kLowMemlock, detail + ", too little to register RDMA buffers", remedy);
}

CheckResult check_gpu_drivers(const Node& node) {
  if (node.has_gpus() && !has_pci_gpus(node))
    return CheckResult::passed("the driver lists GPUs that the PCI bus does not show");
  if (!node.host.machine.cards) return CheckResult::unknown("the PCI devices cannot be listed");
  if (!node.has_gpus()) {
    return {Outcome::kSkipped, "no NVIDIA or AMD GPU is on the PCI bus", Code::kNoGpu,
            "None is needed for a job on CPUs. Otherwise check that this is the intended host."};
  }
  std::vector<std::string> unusable;
  for (const topology::system::PciGpu& gpu : *node.host.machine.cards) {
    if (gpu.driver == "nvidia" || gpu.driver == "amdgpu") continue;
    unusable.push_back(fmt::format("{} has {}", gpu.bus_id, gpu.driver.empty() ? "no driver" : gpu.driver));
  }
  if (unusable.empty())
    return CheckResult::passed(count_of(node.host.machine.cards->size(), "GPU") + " with a compute driver");
  return CheckResult::found(Code::kGpuWithoutDriver, fmt::format("GPU {}", fmt::join(unusable, "; GPU ")),
                            "Load the nvidia or amdgpu module. If it is loaded, dmesg says why it refused the device.");
}

CheckResult check_gpu_models(const Node& node) {
  if (!node.has_gpus()) return CheckResult::skipped("no GPU was found");
  std::set<std::string> models;
  for (const MachineGpu& gpu : node.host.machine.gpus) {
    if (gpu.health && !node.host.machine.uses_rocm) models.insert(gpu.name);
  }
  if (models.empty() && node.host.machine.cards) {
    for (const topology::system::PciGpu& gpu : *node.host.machine.cards) models.insert(gpu.model);
  }
  if (models.empty()) return CheckResult::unknown("the PCI devices cannot be listed");
  if (models.size() == 1) return CheckResult::passed("all are " + *models.begin());
  return CheckResult::found(
      Code::kMixedGpus, fmt::format("the GPUs differ: {}", fmt::join(models, ", ")),
      "A collective runs at the pace of the slowest. Choose equal ones with CUDA_VISIBLE_DEVICES.");
}

CheckResult check_gpu_links(const Node& node) {
  if (!has_pci_gpus(node)) return CheckResult::skipped("no GPU was found on the PCI bus");
  const auto cards = filtered(*node.host.machine.cards, [](const auto& gpu) { return !gpu.shares_host_memory; });
  if (cards.empty()) return CheckResult::skipped("the GPU shares the host's memory, so its data does not cross PCIe");
  std::vector<std::string> narrow;
  std::vector<std::string> unread;
  for (const topology::system::PciGpu& gpu : cards) {
    const auto [width, most] = gpu.has_inner_link ? std::pair(gpu.slot_width, gpu.max_slot_width)
                                                  : std::pair(gpu.link_width, gpu.max_link_width);
    if (!width || !most) {
      unread.push_back(gpu.bus_id);
    } else if (*width < *most) {
      narrow.push_back(fmt::format("GPU {} runs at x{} of x{}", gpu.bus_id, *width, *most));
    }
  }
  if (!narrow.empty()) {
    return CheckResult::found(Code::kNarrowPcie, listed(narrow, "; "),
                              "Check that the slot has all its lanes, then reseat the card and its riser.");
  }
  if (!unread.empty()) return CheckResult::unknown("no link width is shown for " + listed(unread));
  return CheckResult::passed("every PCIe link has its full width");
}

CheckResults check_cards(const Node& node, const Policy& policy) {
  CheckResults results = {{"gpu-drivers", check_gpu_drivers(node)}, {"gpu-models", check_gpu_models(node)}};
  if (policy.judges_idle_links) results.push_back({"gpu-links", check_gpu_links(node)});
  return results;
}

void compare_nodes(const std::vector<Node>& nodes, const std::vector<Section>& sections, Inspection& inspection) {
  if (nodes.size() < 2) return;
  const std::vector<Fingerprint> fingerprints = mapped(nodes, [](const Node& node) {
    return Fingerprint{node.host.name, fingerprint_of(node.host, plan::NameFilter(node.variable("NCCL_IB_HCA")))};
  });
  const std::vector<Drift> all = find_drift(fingerprints);
  const bool has_gpus = std::ranges::any_of(nodes, &Node::has_gpus);
  for (const Section section : sections) {
    std::map<std::string, std::vector<std::string>> odd_traits;
    for (const Drift& drift : all) {
      if (drift.section != section) continue;
      inspection.findings.push_back(drift.finding(spec_of(Code::kDrift).level));
      for (const std::string& host : drift.hosts) odd_traits[host].push_back(drift.trait);
    }
    for (const auto& [host, traits] : fingerprints) {
      const std::vector<std::string>& odd = odd_traits[host];
      const CheckResult check_result =
          !odd.empty() ? CheckResult{Outcome::kWarned, "it differs from the others in " + listed(odd)}
          : section == Section::kGpu && !has_gpus ? CheckResult::skipped("no node has a GPU")
          : traits.empty()                        ? CheckResult::unknown("nothing that could be compared was read")
                                                  : CheckResult::passed("it is like the others");
      inspection.record(host, section, {{"drift", check_result}});
    }
  }
}

}  // namespace

CheckResults check_host(const Node& node, const Policy& policy) {
  CheckResults results = {{"memory", check_memory(node)}, {"cpus", check_cpus(node)}};
  if (!policy.min_shm_gib) results.push_back({"shared-memory", check_shared_memory(node, {})});
  if (!policy.min_locked_gib) results.push_back({"locked-memory", check_locked_memory(node, {})});
  return results;
}

CheckResults check_minimums(const Node& node, const Policy& policy) {
  CheckResults results;
  if (policy.min_locked_gib) results.push_back({"locked-memory", check_locked_memory(node, policy.min_locked_gib)});
  if (policy.min_shm_gib) results.push_back({"shared-memory", check_shared_memory(node, policy.min_shm_gib)});
  return results;
}

void Inspection::record(const std::string& host, Section section, const CheckResults& check_results) {
  for (const auto& [rule, result] : check_results) {
    Outcome outcome = result.outcome;
    if (result.follows_policy) {
      const Level level = policy.level_of(*result.code);
      // A check that could not run has not failed, even where that fails the node.
      if (spec_of(*result.code).breaks != Requirement::kCoverage) outcome = outcome_of(level);
      add(make_finding(*result.code, level, {host}, result.detail, result.remedy));
    } else if (std::optional<Finding> finding = result.finding(host)) {
      add(std::move(*finding));
    }
    checks.push_back({rule, section, host, outcome, result.detail});
  }
}

void Inspection::add(Finding finding) {
  const auto same = std::ranges::find_if(findings, [&](const Finding& other) {
    return std::tie(other.code, other.level, other.message, other.remedy) ==
           std::tie(finding.code, finding.level, finding.message, finding.remedy);
  });
  if (same == findings.end()) {
    findings.push_back(std::move(finding));
  } else {
    same->hosts.insert(same->hosts.end(), finding.hosts.begin(), finding.hosts.end());
  }
}

Inspection inspect(const std::vector<Node>& nodes, const std::vector<Section>& sections, const Policy& policy) {
  Inspection inspection = {policy};
  const std::vector<CheckResults> addresses = check_addresses(nodes);
  for (const Node& node : nodes) {
    const std::string& host = node.host.name;
    if (has(sections, Section::kHost)) inspection.record(host, Section::kHost, check_host(node, policy));
    if (has(sections, Section::kGpu)) {
      const Machine& machine = node.host.machine;
      const VisibleGpus visible = topology::visible_gpus(machine, node.host.cuda_variables);
      inspection.record(host, Section::kGpu, check_cards(node, policy));
      inspection.record(host, Section::kGpu, check_machine(machine, visible));
      inspection.record(host, Section::kGpu, check_health(machine, visible, policy.busy));
      inspection.record(host, Section::kGpu, check_pcie(node, gpus_of_job(machine, visible)));
    }
    if (has(sections, Section::kNetwork)) {
      inspection.record(host, Section::kNetwork, check_rdma(node, nodes.size() > 1));
      inspection.record(host, Section::kNetwork, addresses[&node - nodes.data()]);
    }
  }
  compare_nodes(nodes, sections, inspection);
  return inspection;
}

}  // namespace rw::tool::checks
