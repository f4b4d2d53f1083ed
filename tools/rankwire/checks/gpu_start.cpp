#include "rankwire/checks/gpu_start.hpp"

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::checks {
namespace {

/// Unless the job has hidden every GPU from itself.
bool misses_nvml(const topology::HostFacts& host, const Machine& machine) {
  const std::optional<std::string>& list = host.cuda_variables.visible_devices;
  return machine.driver == DriverState::kUnavailable && !(list && (list->empty() || list->starts_with('-')));
}

int count_cards(const Machine& machine) {
  return static_cast<int>(std::ranges::count(machine.gpus, "NVIDIA", &MachineGpu::vendor));
}

/// Where the variables leave that in doubt, all that the driver lets the rank open.
int count_shown(const Machine& machine, const VisibleGpus& visible) {
  if (visible.gpus) return static_cast<int>(visible.gpus->size());
  if (machine.driver != DriverState::kAnswered) return 0;
  return static_cast<int>(std::ranges::count(machine.gpus, GpuState::kPresent, &MachineGpu::state));
}

}  // namespace

std::vector<std::string> shown_gpus(const topology::HostFacts& host) {
  const Machine& machine = host.machine;
  return mapped(topology::visible_gpus(machine, host.cuda_variables).gpus.value_or(std::vector<int>()), [&](int gpu) {
    return machine.gpus[gpu].bus_id.empty() ? std::to_string(gpu) : machine.gpus[gpu].bus_id;
  });
}

std::optional<Finding> find_unusable_gpus(const topology::HostFacts& host, const GpuCensus& census,
                                          bool job_uses_gpus) {
  const Machine& machine = host.machine;
  const VisibleGpus visible = topology::visible_gpus(machine, host.cuda_variables);
  for (const auto& [rule, check_result] : check_machine(machine, visible)) {
    if (check_result.outcome == Outcome::kFailed) return check_result.finding(host.name);
  }
  const RuntimeStart& start = machine.uses_rocm ? census.hip : census.cuda;
  // A card that has fallen off the bus leaves only the driver's library as a sign.
  if (job_uses_gpus && misses_nvml(host, machine) && !census.has_gpus() && !start.lacks_software &&
      (count_cards(machine) > 0 || census.has_nvml)) {
    return make_finding(
        Code::kUnusableGpu, {host.name},
        fmt::format("the job uses GPUs and the PCI bus shows {}, but CUDA starts none and NVML does not answer: {}",
                    count_of(count_cards(machine), "NVIDIA card"), machine.driver_problem),
        "Load the driver, and reboot after upgrading it. Start a container with its GPUs. --device cpu leaves the GPUs "
        "alone.");
  }
  const int shown = count_shown(machine, visible);
  // With MIG, the driver decides how many devices a process gets.
  const bool is_exact = visible.gpus && !has(machine.gpus, std::optional(true), &MachineGpu::mig);
  if (start.lacks_software || start.gpus >= (is_exact ? shown : std::min(shown, 1))) return std::nullopt;
  const std::string outcome =
      start.problem.empty() ? fmt::format("starts {}", start.gpus) : fmt::format("cannot start any: {}", start.problem);
  return make_finding(
      Code::kUnusableGpu, {host.name},
      fmt::format("{} shows the job {}, but {} {}", machine.uses_rocm ? "KFD" : "NVML", count_of(shown, "GPU"),
                  machine.runtime(), outcome),
      fmt::format("Look in dmesg, and check {}. --device cpu leaves the GPUs alone.",
                  machine.uses_rocm ? "that the job may open /dev/kfd and /dev/dri"
                                    : "nvidia-fabricmanager, the nvidia-uvm module and the job's libcuda"));
}

std::optional<Finding> find_untested_gpus(const topology::HostFacts& host, const GpuCensus& census,
                                          const std::string& otherwise) {
  const Machine& machine = host.machine;
  const RuntimeStart& start = machine.uses_rocm || census.hip.gpus > 0 ? census.hip : census.cuda;
  const int shown = misses_nvml(host, machine)
                        ? count_cards(machine)
                        : count_shown(machine, topology::visible_gpus(machine, host.cuda_variables));
  const int gpus = std::max(start.gpus, shown);
  if (gpus == 0) return std::nullopt;
  return make_finding(
      Code::kUntestedGpu, {host.name},
      fmt::format("the tests used host memory, and left out {}: {}", count_of(gpus, "GPU"),
                  start.problem.empty() ? otherwise : start.problem),
      "Testing them takes a GPU of one vendor for every rank, and ROCm or a build of Rankwire for this GPU "
      "and driver. --device cpu leaves the GPUs alone.");
}

}  // namespace rw::tool::checks
