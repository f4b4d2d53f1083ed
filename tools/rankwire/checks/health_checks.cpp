// The rules about the state of the GPUs that a job would get, for either vendor.

#include <strings.h>

#include <algorithm>
#include <functional>

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::checks {
namespace {

/// What is wrong with one GPU: an empty string if nothing is, and no string if that cannot be told.
using Fault = std::optional<std::string>;

struct HealthRule {
  const char* name;
  std::function<Fault(const GpuHealth&)> fault_of;
  Code code;
  const char* if_sound;
  const char* remedy;
};

Fault fault_if(std::optional<bool> faulty, const std::string& fault) {
  return faulty ? Fault(*faulty ? fault : "") : std::nullopt;
}

Fault uncorrected_errors(const GpuHealth& gpu) {
  if (!gpu.uncorrected_errors) return std::nullopt;
  return fault_if(*gpu.uncorrected_errors > 0, fmt::format("has had {} since its driver was loaded",
                                                           count_of(*gpu.uncorrected_errors, "uncorrectable error")));
}

Fault recovery(const GpuHealth& gpu) {
  if (!gpu.recovery.empty()) return "needs " + gpu.recovery + ", says its driver";
  return fault_if(gpu.repair_failed, "has failed to retire faulty memory");
}

Fault pending_repair(const GpuHealth& gpu) {
  return fault_if(gpu.repair_pending, "has faulty memory that is yet to be retired");
}

Fault slowdowns(const GpuHealth& gpu) {
  if (!gpu.slowdowns) return std::nullopt;
  return fault_if(!gpu.slowdowns->empty(), "is slowed by " + listed(*gpu.slowdowns, " and "));
}

Fault full_memory(const GpuHealth& gpu) {
  if (!gpu.free_bytes || !gpu.used_bytes) return std::nullopt;
  // A processor's own graphics may have less than this in all.
  return fault_if(*gpu.free_bytes < 1024 * kMebibyte && *gpu.used_bytes >= 1024 * kMebibyte,
                  fmt::format("has only {} free", show_bytes(*gpu.free_bytes)));
}

Fault used_memory(const GpuHealth& gpu, const BusyRules& busy) {
  if (!gpu.used_bytes) return std::nullopt;
  return fault_if(*gpu.used_bytes >= busy.used_bytes,
                  fmt::format("already has {} in use", show_bytes(*gpu.used_bytes)));
}

Fault foreign_processes(const GpuHealth& gpu, const BusyRules& busy) {
  if (!gpu.processes) return std::nullopt;
  std::vector<std::string> foreign;
  for (const topology::gpus::GpuProcess& process : *gpu.processes) {
    if (!busy.is_foreign(process)) continue;
    foreign.push_back(fmt::format("pid {} ({}{})", process.pid, process.name,
                                  process.bytes ? ", " + show_bytes(*process.bytes) : ""));
  }
  if (foreign.empty() && has(*gpu.processes, "", &topology::gpus::GpuProcess::name)) return std::nullopt;
  return fault_if(!foreign.empty(), "is held by " + listed(foreign));
}

CheckResult apply(const HealthRule& rule, const Machine& machine, const std::vector<int>& gpus) {
  if (gpus.empty()) return CheckResult::skipped("the job has no GPU that a driver lists");
  std::vector<std::string> faults;
  std::vector<int> unread;
  for (const int index : gpus) {
    const MachineGpu& gpu = machine.gpus[index];
    const Fault fault = gpu.health ? rule.fault_of(*gpu.health) : std::nullopt;
    if (!fault) unread.push_back(index);
    if (fault && !fault->empty()) faults.push_back(fmt::format("GPU {} ({}) {}", index, gpu.bus_id, *fault));
  }
  if (!faults.empty()) return CheckResult::found(rule.code, listed(faults, "; "), rule.remedy);
  if (!unread.empty()) return CheckResult::unknown("it cannot be told for " + name_gpus(unread));
  return CheckResult::passed(rule.if_sound);
}

}  // namespace

bool BusyRules::is_foreign(const topology::gpus::GpuProcess& process) const {
  constexpr std::size_t kMaxName = 15;  // The kernel keeps no more of it.
  return !process.name.empty() && std::ranges::none_of(allowed_processes, [&](const std::string& allowed) {
    return ::strncasecmp(allowed.c_str(), process.name.c_str(), kMaxName) == 0;
  });
}

std::vector<int> gpus_of_job(const Machine& machine, const VisibleGpus& visible) {
  return filtered(machine.every_gpu(), [&](int gpu) {
    return visible.gpus ? has(*visible.gpus, gpu) : machine.gpus[gpu].health.has_value();
  });
}

CheckResults check_health(const Machine& machine, const VisibleGpus& visible, const BusyRules& busy) {
  const std::vector<HealthRule> rules = {
      {"gpu-ecc", uncorrected_errors, Code::kGpuEccErrors, "no uncorrectable error",
       "Reset the GPU, or reboot. If errors return, the GPU needs service."},
      {"gpu-recovery", recovery, Code::kGpuNeedsRecovery, "no repair has failed, and none is asked for",
       "Drain the node and reset the GPU, or reboot. A GPU that cannot retire memory needs service."},
      {"gpu-repairs", pending_repair, Code::kGpuRepairPending, "no memory waits to be retired",
       "Reset the GPU when it is next idle."},
      {"gpu-clocks", slowdowns, Code::kGpuThrottled, "neither heat nor the power brake slows a GPU",
       "Check the cooling and the power supplies."},
      {"gpu-free-memory", full_memory, Code::kGpuMemoryFull, "no GPU's memory is full",
       "End the job that holds the memory. If no process does, reset the GPU."},
      {"gpu-used-memory", [&](const GpuHealth& gpu) { return used_memory(gpu, busy); }, Code::kGpuBusy,
       "little GPU memory is in use", "Find what holds it, with nvidia-smi or amd-smi process on the host itself."},
      {"gpu-processes", [&](const GpuHealth& gpu) { return foreign_processes(gpu, busy); }, Code::kForeignProcess,
       "no other program holds a GPU",
       "See whose it is with ps -fp PID. If a job has left it behind, end it by that id."},
  };
  const std::vector<int> gpus = gpus_of_job(machine, visible);
  return mapped(rules, [&](const HealthRule& rule) {
    const bool is_about_use =
        rule.code == Code::kGpuMemoryFull || rule.code == Code::kGpuBusy || rule.code == Code::kForeignProcess;
    return NamedCheckResult{rule.name, is_about_use && busy.expects_jobs ? CheckResult::skipped("jobs may be running")
                                                                         : apply(rule, machine, gpus)};
  });
}

}  // namespace rw::tool::checks
