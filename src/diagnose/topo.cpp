#include "diagnose/topo.hpp"

#include <algorithm>

#include "diagnose/machine_checks.hpp"

namespace rw {
namespace {

Ruling judge_pair(const Machine& machine, const ProbedPair& pair) {
  const std::string subject = pair.from == pair.to ? fmt::format("GPU {} on its own", pair.from)
                                                   : fmt::format("GPU {} to GPU {}", pair.from, pair.to);
  if (pair.outcome == Outcome::kUnknown) {
    return Ruling::warned("not-probed", fmt::format("{} could not be tested: {}", subject, pair.detail),
                          "Run it when the GPUs are idle and have memory free.");
  }
  if (pair.outcome != Outcome::kFailed) return {pair.outcome, pair.detail};
  const std::string evidence = fmt::format("{} failed the test: {}", subject, pair.detail);
  if (pair.from == pair.to)
    return Ruling::failed("broken-gpu", evidence, "Look for Xid errors in dmesg, and reset it.");
  return Ruling::failed(
      "broken-p2p", evidence,
      machine.path(pair.from, pair.to).nvlink == true
          ? "Look for Xid errors in dmesg and at nvidia-smi nvlink -e. Until it is mended, set NCCL_P2P_DISABLE=1."
          : "Turn off ACS on the bridges between them (lspci -vvv, ACSCtl), and the IOMMU or its translation "
            "(iommu=pt). Until then, set NCCL_P2P_DISABLE=1.");
}

Ruling judge_probe_start(const Topo& topo) {
  const Status& start = topo.probe->start;
  if (start.code() == RW_ERROR_TIMEOUT) {
    return Ruling::failed("driver-hung", start.message(),
                          "Look for Xid errors in dmesg, and reset the GPUs or reboot.");
  }
  return {probe_could_not_run(topo) ? Outcome::kWarned : Outcome::kSkipped, "no pair was tested: " + start.message(),
          "not-probed", "The test needs a GPU that CUDA can use, and a build that was made with nvcc."};
}

}  // namespace

std::vector<Finding> judge_topo(const Topo& topo) {
  const Machine& machine = topo.machine;
  std::vector<Finding> findings;
  const auto note = [&](const Ruling& ruling) {
    if (auto finding = ruling.finding(machine.host)) findings.push_back(std::move(*finding));
  };
  if (machine.gpus.empty() && machine.lists_every_gpu) {
    note({Outcome::kSkipped, "no GPU was found", "no-gpu",
          "None is needed for a job on CPUs. Otherwise check that this is the intended host."});
  }
  for (const NamedRuling& each : check_machine(machine, topo.visible)) note(each.ruling);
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

}  // namespace rw
