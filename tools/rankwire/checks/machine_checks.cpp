// The rules about a machine's GPU wiring, which `topo` and `preflight` share. They read facts and touch nothing.

#include <algorithm>
#include <map>

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"
#include "util/text.hpp"

namespace rw::tool::checks {
namespace {

constexpr const char* kNotListed = "no driver has listed a GPU";

bool has_listed_gpus(const Machine& machine) {
  return machine.uses_rocm ||
         (machine.driver == DriverState::kAnswered && has(machine.gpus, "NVIDIA", &MachineGpu::vendor));
}

std::vector<int> gpus_where(const Machine& machine, auto condition) {
  return filtered(machine.every_gpu(), [&](int gpu) { return condition(machine.gpus[gpu]); });
}

std::string problems_of(const Machine& machine, GpuState state) {
  std::vector<std::string> problems;
  for (const MachineGpu& gpu : machine.gpus) {
    if (gpu.state == state) problems.push_back(gpu.problem + (gpu.bus_id.empty() ? "" : " (" + gpu.bus_id + ")"));
  }
  return listed(problems, "; ");
}

CheckResult check_driver(const Machine& machine) {
  if (machine.driver == DriverState::kNotAsked) return CheckResult::unknown("NVML was not asked");
  if (machine.driver == DriverState::kAnswered)
    return CheckResult::passed("driver " + machine.driver_version + " answers");
  if (machine.driver == DriverState::kHung) {
    return CheckResult::found(Code::kDriverHung, machine.driver_problem,
                              machine.uses_rocm
                                  ? "Look for amdgpu's errors in dmesg, and reboot."
                                  : "Look for Xid errors in dmesg, and reset the GPU or reboot. If the driver is only "
                                    "slow to start, run nvidia-persistenced or raise RANKWIRE_TIMEOUT.");
  }
  const std::string detail = "no NVIDIA driver can be used: " + machine.driver_problem;
  if (!has(machine.gpus, "NVIDIA", &MachineGpu::vendor)) return CheckResult::skipped(detail);
  return CheckResult::found(
      Code::kNoNvml, detail,
      "Install or load the driver, and reboot after upgrading it. Start a container with its GPUs "
      "and the utility capability: docker run --gpus all.");
}

CheckResult check_presence(const Machine& machine) {
  if (!has_listed_gpus(machine)) return CheckResult::skipped(kNotListed);
  if (const std::string lost = problems_of(machine, GpuState::kLost); !lost.empty()) {
    return CheckResult::found(
        Code::kLostGpu, lost,
        "Look for Xid 79 in dmesg, and reboot. If it recurs, check the card's power and seating.");
  }
  if (const std::string withheld = problems_of(machine, GpuState::kWithheld); !withheld.empty()) {
    return {Outcome::kPassed, withheld, Code::kWithheldGpu,
            "None is needed if the job was not given it. Otherwise check the cgroup and its device files."};
  }
  return CheckResult::passed("the driver reads " + count_of(machine.gpus.size(), "GPU"));
}

CheckResult check_selection(const Machine& machine, const VisibleGpus& visible) {
  if (!has_listed_gpus(machine)) return CheckResult::skipped(kNotListed);
  if (!visible.mistake.empty()) {
    return CheckResult::found(Code::kBadVisibleDevices, visible.mistake,
                              "Name each GPU once, all by index or all by UUID; rankwire topo lists both.");
  }
  if (!visible.gpus) return CheckResult::unknown("CUDA's GPUs cannot be told: " + visible.doubt);
  if (visible.gpus->empty()) {
    return {Outcome::kSkipped, fmt::format("{} is shown no GPU", machine.runtime()), Code::kNoVisibleGpu,
            fmt::format("None is needed for a job on CPUs. Otherwise unset {}; an empty value hides every GPU.",
                        machine.uses_rocm ? "HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES")};
  }
  return CheckResult::passed(fmt::format("{} is shown {}", machine.runtime(), name_gpus(*visible.gpus)));
}

CheckResult check_partitions(const Machine& machine) {
  if (!has_listed_gpus(machine) || machine.uses_rocm) return CheckResult::skipped("NVML has not listed any GPU");
  const std::vector<int> split = gpus_where(machine, [](const MachineGpu& gpu) { return gpu.mig == true; });
  if (split.empty()) return CheckResult::passed("no GPU that was read is in MIG mode");
  return {Outcome::kPassed,
          fmt::format("MIG is on for {}: an instance has no peer access, and the driver limits how many a process sees",
                      name_gpus(split)),
          Code::kMigEnabled, "For collectives, use whole GPUs: nvidia-smi -i GPU -mig 0."};
}

constexpr int kMostLanes = 18;
constexpr int kWholeBoard = 8;

struct Lanes {
  std::optional<int> up;
  bool is_on_switch = false;
};

/// A matrix has only the width of each path. Paths that add up to more lanes than any GPU has share a switch.
Lanes lanes_of(const Machine& machine, int index) {
  const MachineGpu& gpu = machine.gpus[index];
  if (gpu.switch_lanes > 0) return {gpu.switch_lanes, true};
  if (gpu.state != GpuState::kPresent) return {};
  int widest = 0;
  int sum = 0;
  bool is_whole = true;
  for (const int peer : machine.every_gpu()) {
    const topology::DevicePath path = machine.path(index, peer);
    is_whole = is_whole && (path.nvlink == false || path.nvlink_lanes);
    widest = std::max(widest, path.nvlink_lanes.value_or(0));
    sum += path.nvlink_lanes.value_or(0);
  }
  const bool is_on_switch = sum > kMostLanes;
  if (gpu.nvlink_lanes || gpu.switch_lanes) return {std::max(gpu.nvlink_lanes, gpu.switch_lanes), is_on_switch};
  return {is_whole && (is_on_switch || sum == 0) ? std::optional(widest) : std::nullopt, is_on_switch};
}

/// How many lanes a GPU should have up. Cards are bridged at will, and a virtual machine with a part of a board gets a
/// part of its lanes; so a model's own figure counts only for a whole board, or in an excerpt that names lanes as down.
int lanes_due(const Machine& machine, const std::map<int, Lanes>& all, int index) {
  const MachineGpu& gpu = machine.gpus[index];
  const Lanes& own = all.at(index);
  const int of_model = topology::board_lanes(gpu.name).value_or(0);
  int due = gpu.wired_lanes.value_or(0);
  int twins = 0;
  for (const auto& [other, lanes] : all) {
    const bool is_twin = machine.gpus[other].name == gpu.name;
    twins += is_twin ? 1 : 0;
    // The meshes of before Ampere are uneven.
    const bool is_alike = is_twin ? lanes.is_on_switch || of_model >= 8 || (of_model > 0 && own.up == 0)
                                  : lanes.is_on_switch && own.is_on_switch;
    if (is_alike) due = std::max(due, lanes.up.value_or(0));
  }
  const bool is_paste = machine.driver == DriverState::kNotAsked;
  const bool is_excerpt = is_paste && !machine.lists_every_gpu && own.up > 0;
  const bool is_told = gpu.lanes_down.empty() ? is_paste && twins >= kWholeBoard && gpu.nvlink_lanes == 0
                                              : is_excerpt || twins >= kWholeBoard;
  return is_told ? std::max(due, of_model) : due;
}

CheckResult check_lanes(const Machine& machine) {
  std::map<int, Lanes> all;
  for (const int gpu : gpus_where(machine, [](const MachineGpu& any) { return any.mig != true; }))
    all[gpu] = lanes_of(machine, gpu);
  std::vector<std::string> faults;
  std::vector<std::string> places;
  int most = 0;
  bool any_is_cut_off = false;
  for (const auto& [gpu, lanes] : all) {
    const int due = lanes_due(machine, all, gpu);
    most = std::max(most, due);
    if (!lanes.up || *lanes.up >= due) continue;
    faults.push_back(fmt::format("GPU {} has {} of {} NVLink lanes up", gpu, *lanes.up, due));
    if (const std::vector<int>& down = machine.gpus[gpu].lanes_down; !down.empty())
      places.push_back(fmt::format("{} of GPU {}", show_ranges(down), gpu));
    any_is_cut_off = any_is_cut_off || lanes.up == 0;
  }
  if (most == 0)
    return CheckResult::skipped("no GPU is known to be on an NVSwitch, or on a board that wires its lanes");
  if (faults.empty()) return CheckResult::passed(count_of(most, "lane") + " up from each GPU");
  const std::string remedy =
      (places.empty() ? "Find the lanes with nvidia-smi nvlink -s" : "The lanes are " + listed(places, "; ")) +
      ". Reset the GPUs. If they stay down, the board needs service.";
  // In a paste, a GPU in MIG mode looks the same.
  if (any_is_cut_off && machine.driver == DriverState::kAnswered)
    return {Outcome::kFailed, listed(faults, "; "), Code::kNvlinkLanesDown, remedy};
  return CheckResult::found(Code::kNvlinkLanesDown, listed(faults, "; "), remedy);
}

/// Every GPU on an NVSwitch has joined its fabric, and reaches every other.
CheckResult check_switches(const Machine& machine) {
  const char* const remedy = "Check the fabric manager and its partitions: systemctl status nvidia-fabricmanager.";
  CheckResult lanes = check_lanes(machine);
  if (lanes.outcome == Outcome::kFailed) return lanes;
  std::map<std::string, std::vector<int>> by_problem;
  for (const int gpu : gpus_where(machine, [](const MachineGpu& any) { return !any.fabric_problem.empty(); }))
    by_problem[machine.gpus[gpu].fabric_problem].push_back(gpu);
  std::vector<std::string> problems;
  problems.reserve(by_problem.size());
  for (const auto& [problem, gpus] : by_problem)
    problems.push_back(fmt::format("in the NVSwitch fabric of {}, {}", name_gpus(gpus), problem));
  if (!problems.empty()) return CheckResult::found(Code::kNvswitchNotRouting, listed(problems, "; "), remedy);
  const std::vector<int> switched =
      gpus_where(machine, [](const MachineGpu& gpu) { return gpu.switch_lanes > 0 && gpu.mig != true; });
  for (const auto& [a, b] : topology::pairs_of(switched)) {
    if (machine.path(a, b).nvlink != false) continue;
    return CheckResult::found(Code::kNvswitchNotRouting,
                              fmt::format("GPU {} and GPU {} have lanes up to an NVSwitch, but no NVLink path", a, b),
                              remedy);
  }
  return lanes;
}

CheckResult check_nvlink(const Machine& machine, const VisibleGpus& visible, bool is_renumbered) {
  if (machine.uses_rocm) return CheckResult::skipped("the GPUs are AMD's");
  if (machine.gpus.size() < 2 && machine.lists_every_gpu) return CheckResult::skipped("it takes two GPUs");
  if (!visible.gpus) return CheckResult::unknown("the job's GPUs cannot be told: " + visible.doubt);
  const std::vector<int>& job = *visible.gpus;
  if (job.size() < 2) return CheckResult::skipped("it takes two visible GPUs");
  const std::optional<bool> full = machine.full_nvlink(job);
  if (full == true) return CheckResult::passed("NVLink joins every pair of " + name_gpus(job));

  const std::vector<topology::GpuPair> pairs = topology::pairs_of(job);
  const auto [a, b] = *std::ranges::find(
      pairs, full, [&](topology::GpuPair pair) { return machine.path(pair.first, pair.second).nvlink; });
  if (!full) {
    return {Outcome::kUnknown, fmt::format("it cannot be told whether NVLink joins GPU {} and GPU {}", a, b),
            Code::kNvlinkUnknown, "Treat them as not linked, and compare with nvidia-smi topo -p2p n."};
  }
  if (machine.nvlink_pairs().empty()) return CheckResult::passed("no two GPUs are joined by NVLink");
  const std::vector<int> of_job = machine.largest_full_nvlink(job);
  const std::vector<int> of_machine = machine.largest_full_nvlink(machine.every_gpu());
  const std::vector<int>& best = of_job.size() == of_machine.size() ? of_job : of_machine;
  const std::string advice = is_renumbered
                                 ? "--pick gives a better set."
                                 : fmt::format("A largest set that has it is {}: CUDA_VISIBLE_DEVICES={}",
                                               name_gpus(best), topology::visible_devices_value(machine, best));
  return CheckResult::found(
      Code::kPartialNvlink,
      fmt::format("{} are not fully NVLinked: there is no NVLink between GPU {} and GPU {}", name_gpus(job), a, b),
      "Do not force an all-reduce that needs NVLink between all of them. " + advice);
}

/// Cards may be bridged in groups or not at all, so a pair without XGMI is no fault. Fewer links than a twin has is.
CheckResult check_xgmi(const Machine& machine, const VisibleGpus& visible) {
  if (!machine.uses_rocm || machine.gpus.size() < 2) return CheckResult::skipped("it takes two of AMD's GPUs");
  std::vector<std::string> short_of_links;
  for (const int index : machine.every_gpu()) {
    const MachineGpu& gpu = machine.gpus[index];
    std::optional<int> most;
    for (const MachineGpu& other : machine.gpus) {
      if (other.name == gpu.name && other.memory_bytes == gpu.memory_bytes) most = std::max(most, other.xgmi_links);
    }
    if (gpu.xgmi_links && gpu.xgmi_links < most) {
      short_of_links.push_back(fmt::format("GPU {} has {} of {} XGMI links", index, *gpu.xgmi_links, *most));
    }
  }
  if (!short_of_links.empty()) {
    return CheckResult::found(
        Code::kXgmiLinksDown, listed(short_of_links, "; "),
        "Compare with amd-smi topology, and power-cycle the node. If they stay down, the board or "
        "its bridge needs service.");
  }
  if (machine.xgmi_pairs().empty()) return CheckResult::passed("no two GPUs are joined by XGMI");
  for (const auto& [a, b] : topology::pairs_of(visible.gpus.value_or(std::vector<int>()))) {
    if (machine.path(a, b).xgmi != false) continue;
    return {Outcome::kPassed, fmt::format("there is no XGMI between GPU {} and GPU {}", a, b), Code::kPartialXgmi,
            "For the fastest collectives, choose GPUs that rankwire topo shows as joined."};
  }
  return CheckResult::passed("no pair of visible GPUs is known to lack XGMI");
}

}  // namespace

CheckResults check_machine(const Machine& machine, const VisibleGpus& visible, bool is_renumbered) {
  return {{machine.uses_rocm ? "kfd" : "nvml", check_driver(machine)},
          {"gpu-presence", check_presence(machine)},
          {"visible-gpus", check_selection(machine, visible)},
          {"mig", check_partitions(machine)},
          {"nvswitch", check_switches(machine)},
          {"nvlink", check_nvlink(machine, visible, is_renumbered)},
          {"xgmi", check_xgmi(machine, visible)}};
}

std::string name_gpus(std::span<const int> gpus) {
  return fmt::format("GPU{} {}", gpus.size() == 1 ? "" : "s", fmt::join(gpus, ","));
}

}  // namespace rw::tool::checks
