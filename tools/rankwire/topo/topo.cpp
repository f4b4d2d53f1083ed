#include "rankwire/topo/topo.hpp"

#include <algorithm>
#include <set>

#include "rankwire/checks/checks.hpp"

namespace rw::tool::topo {
namespace {

CheckResult judge_pair(const Machine& machine, const ProbedPair& pair) {
  const std::string subject = pair.from == pair.to ? fmt::format("GPU {} on its own", pair.from)
                                                   : fmt::format("GPU {} to GPU {}", pair.from, pair.to);
  if (pair.outcome == Outcome::kUnknown) {
    return CheckResult::found(Code::kNotProbed, fmt::format("{} could not be tested: {}", subject, pair.detail),
                              "Run it when the GPUs are idle and have memory free.");
  }
  if (pair.outcome != Outcome::kFailed) return {pair.outcome, pair.detail};
  const std::string evidence = fmt::format("{} failed the test: {}", subject, pair.detail);
  if (pair.from == pair.to)
    return CheckResult::found(Code::kBrokenGpu, evidence, "Look for Xid errors in dmesg, and reset it.");
  return CheckResult::found(
      Code::kBrokenP2p, evidence,
      machine.path(pair.from, pair.to).nvlink == true
          ? "Look for Xid errors in dmesg and at nvidia-smi nvlink -e. Until it is mended, set NCCL_P2P_DISABLE=1."
          : "Turn off ACS on the bridges between them (lspci -vvv, ACSCtl), and the IOMMU or its translation "
            "(iommu=pt). Until then, set NCCL_P2P_DISABLE=1.");
}

CheckResult judge_probe_start(const Topo& topo) {
  const Status& start = topo.probe->start;
  if (start.code() == RW_ERROR_TIMEOUT) {
    return CheckResult::found(Code::kDriverHung, start.message(),
                              "Look for Xid errors in dmesg, and reset the GPUs or reboot.");
  }
  return {probe_could_not_run(topo) ? Outcome::kWarned : Outcome::kSkipped, "no pair was tested: " + start.message(),
          Code::kNotProbed, "The test needs a GPU that CUDA can use, and a build that was made with nvcc."};
}

/// A GPU is visible once for each of its MIG instances.
std::vector<int> gpus_in_question(const Topo& topo) {
  if (topo.asked_gpus) return *topo.asked_gpus;
  std::vector<int> gpus = topo.machine.every_gpu();
  if (topo.visible.gpus) std::erase_if(gpus, [&](int gpu) { return std::ranges::count(*topo.visible.gpus, gpu) == 0; });
  return gpus;
}

/// What a test has shown outweighs what is advertised.
Machine without_failed_pairs(const Topo& topo) {
  Machine machine = topo.machine;
  for (const ProbedPair& pair : topo.probe ? topo.probe->pairs : std::vector<ProbedPair>()) {
    for (const int peer : machine.every_gpu()) {
      if (pair.outcome != Outcome::kFailed || peer == pair.from || (peer != pair.to && pair.from != pair.to)) continue;
      DevicePath path = machine.path(pair.from, peer);
      path.peer_access = false;
      machine.set_path(pair.from, peer, path);
    }
  }
  return machine;
}

CheckResults check_gids(const Topo& topo) {
  std::vector<std::string> only_v1;
  std::vector<std::string> places;
  std::set<int> indices;
  for (const MachineNic& nic : topo.machine.nics) {
    const std::optional<topology::net::GidChoice> choice = gid_of(topo, nic);
    if (!choice || !choice->slot || nic.kind != "RoCE" || nic.up == false) continue;
    const topology::net::GidSlot& slot = *choice->slot;
    if (slot.is_roce_v2 == false) only_v1.push_back(nic.name);
    if (slot.is_link_local()) continue;
    indices.insert(slot.index);
    places.push_back(fmt::format("{} on {}", slot.index, nic.name));
  }
  CheckResults results;
  if (!only_v1.empty()) {
    results.push_back(
        {"roce-version", CheckResult::found(Code::kNoRoceV2, "there is no RoCE v2 GID on " + listed(only_v1),
                                            "Rankwire uses TCP there. For NCCL, keep all hosts on one "
                                            "layer-2 network, and pin no index that the table lacks.")});
  }
  if (indices.size() > 1) {
    results.push_back({"gid-index",
                       {Outcome::kPassed, "no one GID index suits every port: it is " + listed(places),
                        Code::kGidIndicesDiffer, "Leave NCCL_IB_GID_INDEX unset, so that NCCL finds each."}});
  }
  return results;
}

}  // namespace

Status answer_questions(Topo& topo, const std::optional<std::string>& gpus, std::optional<int> pick) {
  if (gpus) {
    RW_ASSIGN(topo.asked_gpus, parse_gpus(topo.machine, *gpus));
  }
  const Machine machine = without_failed_pairs(topo);
  const std::vector<int> set = gpus_in_question(topo);
  if (gpus || set.size() > 1) topo.all_reduce = judge_set(machine, set);
  if (pick) {
    RW_ASSIGN(topo.pick, pick_gpus(machine, set, *pick));
  }
  return {};
}

std::string select_gpus(const Topo& topo, const std::vector<int>& gpus) {
  const Machine& machine = topo.machine;
  const auto upsets_numbers = [](const MachineGpu& gpu) { return gpu.state != GpuState::kPresent || gpu.mig == true; };
  if (!machine.uses_rocm && std::ranges::any_of(machine.gpus, upsets_numbers))
    return topology::visible_devices_value(machine, gpus);
  std::vector<int> numbers = gpus;
  for (int& gpu : numbers) {
    gpu = machine.gpus[gpu].rocm_index.value_or(topo.origin.gpu_numbers.empty() ? gpu : topo.origin.gpu_numbers[gpu]);
  }
  return listed(numbers, ",");
}

std::string verifying_command(const Topo& topo, const std::vector<int>& gpus) {
  return fmt::format("CUDA_VISIBLE_DEVICES={} rankwire {}", select_gpus(topo, gpus),
                     topo.machine.uses_rocm ? "preflight --tests intra-allreduce" : "topo --probe");
}

std::optional<topology::net::GidChoice> gid_of(const Topo& topo, const MachineNic& nic) {
  const auto table = std::ranges::find(topo.gid_tables, nic.name, &topology::net::GidTable::nic);
  if (table == topo.gid_tables.end()) return std::nullopt;
  return topology::net::choose_gid(*table, nic.kind == "InfiniBand");
}

std::vector<Finding> judge_topo(const Topo& topo) {
  const Machine& machine = topo.machine;
  std::vector<Finding> findings;
  const auto note = [&](const CheckResult& result) {
    std::optional<Finding> finding = result.finding(machine.host);
    if (!finding) return;
    if (machine.host.empty()) finding->hosts.clear();
    findings.push_back(std::move(*finding));
  };
  if (machine.gpus.empty() && machine.lists_every_gpu) {
    note({Outcome::kSkipped, "no GPU was found", Code::kNoGpu,
          "None is needed for a job on CPUs. Otherwise check that this is the intended host."});
  }
  if (!topo.origin.gaps.empty()) {
    note(CheckResult::found(Code::kIncompleteInput, "the input is incomplete: " + listed(topo.origin.gaps, "; "),
                            "Ask for the whole output. What is missing is shown as unknown."));
  }
  topology::VisibleGpus job = topo.visible;
  if (topo.asked_gpus) job = {topo.asked_gpus};
  for (const NamedCheckResult& each : checks::check_machine(machine, job, !topo.origin.gpu_numbers.empty()))
    note(each.check_result);
  for (const NamedCheckResult& each : check_gids(topo)) note(each.check_result);
  if (topo.probe) {
    if (!topo.probe->start.ok()) note(judge_probe_start(topo));
    for (const ProbedPair& pair : topo.probe->pairs) note(judge_pair(machine, pair));
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::level);
  return findings;
}

bool probe_could_not_run(const Topo& topo) {
  const bool any_gpu = topo.visible.gpus ? !topo.visible.gpus->empty() : !topo.machine.gpus.empty();
  const auto tested = [](const ProbedPair& pair) {
    return pair.outcome == Outcome::kPassed || pair.outcome == Outcome::kFailed;
  };
  return topo.probe && any_gpu && std::ranges::none_of(topo.probe->pairs, tested);
}

}  // namespace rw::tool::topo
