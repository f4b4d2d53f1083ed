#include "rankwire/plan/gpus.hpp"

#include <numeric>

#include "rankwire/devices/device_choice.hpp"

namespace rw::tool::plan_command {

Result<GpuSummary> start_gpus(const devices::Team& job, const Settings& settings) {
  if (settings.device.kind == DeviceKind::kCpu) return GpuSummary{};
  RW_ASSIGN(const std::vector<checks::GpuCensus> census, devices::take_gpu_census(job, settings.timeout));
  if (std::ranges::any_of(census, [](const checks::GpuCensus& rank) { return rank.cuda.gpus == 0; }))
    return GpuSummary{};
  if (const Status started = devices::start_library_gpus(job); !started.ok()) {
    RW_TRY(job.status());
    return GpuSummary{"they did not start: " + started.message()};
  }
  const comm::device::DeviceRoutes& routes = job.handle()->device.started()->routes();
  return GpuSummary{routes.reason, routes.limits, routes.tuning_warning};
}

GpuSummary predict_gpus(const plan::Plan& plan, const std::vector<std::vector<int>>& gpus_of_host) {
  std::vector<topology::Machine> machines;
  for (const plan::HostInfo& host_info : plan.inputs().host_infos) {
    if (host_info.machine.uses_rocm || gpus_of_host[machines.size()].empty()) return {};
    topology::Machine& machine = machines.emplace_back(host_info.machine);
    // A redacted snapshot has no UUIDs.
    for (std::size_t gpu = 0; gpu < machine.gpus.size(); ++gpu)
      machine.gpus[gpu].uuid = fmt::format("GPU-{:08x}-{:08x}", gpu, machines.size());
  }
  std::vector<plan::GpuRank> ranks;
  std::vector<std::size_t> taken(machines.size());
  for (const plan::RankFacts& facts : plan.inputs().ranks) {
    const std::vector<int>& gpus = gpus_of_host[facts.host_info];
    const topology::MachineGpu& gpu = machines[facts.host_info].gpus[gpus[taken[facts.host_info]++ % gpus.size()]];
    const bool lacks_gpudirect = gpu.shares_host_memory == true || gpu.name.find("GeForce") != std::string::npos;
    ranks.push_back({.uuid = gpu.uuid, .has_gpudirect = !lacks_gpudirect});
  }
  std::vector<int> everyone(plan.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  plan::GpuInputs inputs = plan::gpu_inputs(plan, everyone, std::move(ranks));
  for (int host_info = 0; host_info < std::ssize(machines) && plan.size() <= plan::GpuPlan::kMaxKernelRanks;
       ++host_info)
    plan::note_nvlinks(machines[host_info], plan.host_of(plan.first_rank_of(host_info)), inputs.ranks);

  const plan::GpuPlan gpus(std::move(inputs));
  if (plan.inputs().transport == Transport::kNccl)
    return {"NCCL, because RANKWIRE_TRANSPORT is nccl", plan::limits_without_kernels()};
  if (const std::string obstacle = gpus.why_no_kernels(); !obstacle.empty())
    return {"NCCL; not our kernels, because " + obstacle, plan::limits_without_kernels()};
  if (const std::string obstacle = gpus.why_no_nccl_beside_kernels(); !obstacle.empty())
    return {fmt::format("{}; not NCCL, because {}", gpus.describe(), obstacle), plan::GpuLimits()};
  const plan::GpuLimits limits = plan::default_gpu_limits(gpus);
  return {fmt::format("{}; {}", gpus.describe(), plan::describe_limits(limits, gpus)), limits};
}

}  // namespace rw::tool::plan_command
