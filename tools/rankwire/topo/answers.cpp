#include "rankwire/topo/answers.hpp"

#include "rankwire/checks/checks.hpp"

namespace rw::tool::topo {
namespace {

std::string sentence(const SetVerdict& verdict) {
  const char* const answer = !verdict.is_safe ? "unknown" : *verdict.is_safe ? "safe, as advertised" : "not safe";
  return fmt::format("Direct all-reduce on {}: {}: {}.", checks::name_gpus(verdict.gpus), answer, verdict.reason);
}

void add_verdict(report::Document& document, const Topo& topo, const SetVerdict& verdict) {
  report::Bullets lines = {{sentence(verdict)}};
  if (verdict.is_safe == false)
    lines.items.emplace_back("Do not force one. NCCL and RCCL route round what is missing.");
  if (verdict.gpus.size() > 1 && !topo.probe) {
    lines.items.push_back("Peer access is at most advertised, not verified. To verify it on the machine: " +
                          verifying_command(topo, verdict.gpus));
  }
  document.emplace_back(std::move(lines));
}

}  // namespace

void add_answers(report::Document& document, const Topo& topo) {
  if (topo.all_reduce && (topo.asked_gpus || !topo.pick)) add_verdict(document, topo, *topo.all_reduce);
  if (!topo.pick) return;
  const SetVerdict& verdict = topo.pick->verdict;
  document.emplace_back(
      report::Heading{2, fmt::format("The best set of {}{}", verdict.gpus.size(),
                                     topo.pick->is_exhaustive ? "" : " that was found (not all were tried)")});
  document.emplace_back(report::Paragraph{"CUDA_VISIBLE_DEVICES=" + select_gpus(topo, verdict.gpus)});
  add_verdict(document, topo, verdict);
  if (!topo.machine.uses_rocm) {
    document.emplace_back(report::Note{"where the GPUs' models differ, also set CUDA_DEVICE_ORDER=PCI_BUS_ID."});
  }
}

report::Table gid_table(const Topo& topo) {
  report::Table table = {{"port", "GID index", "address", "reason"}};
  for (const topology::MachineNic& nic : topo.machine.nics) {
    const std::optional<topology::net::GidChoice> choice = gid_of(topo, nic);
    if (!choice) continue;
    const std::optional<topology::net::GidSlot>& slot = choice->slot;
    table.rows.push_back(
        {nic.name, slot ? std::to_string(slot->index) : "?", slot ? slot->address : "?", choice->reason});
  }
  return table;
}

std::string verifying_command(const Topo& topo, const std::vector<int>& gpus) {
  return fmt::format("CUDA_VISIBLE_DEVICES={} rankwire {}", select_gpus(topo, gpus),
                     topo.machine.uses_rocm ? "preflight --tests intra-allreduce" : "topo --probe");
}

}  // namespace rw::tool::topo
