#include "comm/device/gpu_facts.hpp"

#include <fmt/ranges.h>

#include "bootstrap/launcher.hpp"
#include "gpu/p2p/pair_probe.hpp"
#include "topology/system/system_root.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {
namespace {

struct NvlinkFacts {
  std::vector<std::string> nvlinked;
  bool is_on_nvswitch = false;
  bool has_peer_access = false;
  bool is_wiring_known = false;

  void fields(auto& archive) { archive(nvlinked, is_on_nvswitch, has_peer_access, is_wiring_known); }
};

/// By rank. Empty unless this is the first rank of a host with several GPUs.
std::vector<NvlinkFacts> ask_nvml(int rank, plan::GpuInputs inputs, Duration driver_timeout) {
  const plan::GpuRank own = inputs.ranks[rank];
  const auto is_neighbour = [&](const plan::GpuRank& other) {
    return other.host == own.host && other.uuid != own.uuid;
  };
  const bool is_first = std::ranges::find(inputs.ranks, own.host, &plan::GpuRank::host) == inputs.ranks.begin() + rank;
  if (!is_first || std::ranges::none_of(inputs.ranks, is_neighbour)) return {};
  const Result<topology::Machine> machine = vendor::cuda::query_driver<topology::Machine>(
      driver_timeout, "NVML was asked about NVLink", [](auto&) { return gpu::p2p::read_gpu_wiring(); });
  if (!machine.ok()) return {};
  plan::note_nvlinks(*machine, own.host, inputs.ranks);
  std::vector<NvlinkFacts> facts;
  for (const plan::GpuRank& each : inputs.ranks)
    facts.push_back({each.nvlinked, each.is_on_nvswitch, each.has_peer_access, each.is_wiring_known});
  return facts;
}

}  // namespace

Result<int> find_ordinal(const Communicator& communicator, Duration driver_timeout) {
  RW_ASSIGN(const int count, vendor::cuda::query_driver<int>(driver_timeout, "starting",
                                                             [](auto& driver) { return driver.device_count(); }));
  RW_ASSIGN(const vendor::cuda::CudaDriver* driver, vendor::cuda::CudaDriver::shared());
  if (const std::optional<int> current = driver->current_ordinal()) return *current;
  const plan::Plan& plan = communicator.plan();
  const std::span<const int> members = communicator.members();
  const auto is_neighbour = [&](int member) {
    return plan.host_of(member) == plan.host_of(members[communicator.rank()]);
  };
  int local_rank = static_cast<int>(std::ranges::count_if(members.first(communicator.rank()), is_neighbour));
  const Result<std::optional<bootstrap::Launch>> launch = bootstrap::detect_launch(process_environment);
  if (launch.ok() && *launch) local_rank = (*launch)->local_rank.value_or(local_rank);
  return local_rank % std::max(count, 1);
}

Result<plan::GpuRank> describe_gpu(const gpu::backends::Context& context, IndependentSends independent_sends) {
  const vendor::cuda::CudaDevice& device = *context.device;
  plan::GpuRank own = {.uuid = device.uuid(),
                       .independent_sends = independent_sends,
                       .forbids_peer_access = process_environment("NCCL_P2P_DISABLE").value_or("0") == "1",
                       .why_no_kernels = context.why_no_kernels,
                       .nccl_host = process_environment("NCCL_HOSTID").value_or("")};
  RW_ASSIGN(own.name, device.name());
  RW_ASSIGN(own.multiprocessors, device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  RW_ASSIGN(const int has_gpudirect, device.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED));
  own.has_gpudirect = has_gpudirect != 0;
  return own;
}

Result<plan::GpuInputs> gather_gpu_inputs(const GpuBootstrap& bootstrap, const plan::GpuRank& own,
                                          Duration driver_timeout) {
  const Communicator& communicator = bootstrap.communicator();
  RW_ASSIGN(std::vector<plan::GpuRank> ranks, bootstrap.share(own));
  plan::GpuInputs inputs = plan::gpu_inputs(communicator.plan(), communicator.members(), std::move(ranks));
  if (inputs.transport != Transport::kAuto || bootstrap.size() > plan::GpuPlan::kMaxKernelRanks) return inputs;
  RW_ASSIGN(const auto answers, bootstrap.share(ask_nvml(bootstrap.rank(), inputs, driver_timeout)));
  for (int asker = 0; asker < bootstrap.size(); ++asker) {
    for (std::size_t rank = 0; rank < std::min(answers[asker].size(), inputs.ranks.size()); ++rank) {
      if (inputs.ranks[rank].host != inputs.ranks[asker].host) continue;
      inputs.ranks[rank].nvlinked = answers[asker][rank].nvlinked;
      inputs.ranks[rank].is_on_nvswitch = answers[asker][rank].is_on_nvswitch;
      inputs.ranks[rank].has_peer_access = answers[asker][rank].has_peer_access;
      inputs.ranks[rank].is_wiring_known = answers[asker][rank].is_wiring_known;
    }
  }
  return inputs;
}

TuningKey tuning_key(const plan::GpuPlan& plan, const gpu::backends::Context& context, int nccl_version) {
  std::set<std::string> names;
  for (const plan::GpuRank& rank : plan.inputs().ranks) names.insert(rank.name);
  const int cuda = context.device->driver().version;
  std::string driver = topology::system::SystemRoot().text("/sys/module/nvidia/version");
  driver += fmt::format("{}for CUDA {}.{}", driver.empty() ? "" : " ", cuda / 1000, cuda % 1000 / 10);
  return {plan.wiring(), fmt::format("{}", fmt::join(names, ", ")), driver,
          fmt::format("{}.{}.{}", nccl_version / 10000, nccl_version / 100 % 100, nccl_version % 100)};
}

}  // namespace rw::comm::device
