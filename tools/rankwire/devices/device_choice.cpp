#include "rankwire/devices/device_choice.hpp"

#include <rankwire/peer.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <tuple>

#include "rankwire/amd/hip_device.hpp"
#include "rankwire/devices/vendor_accelerators.hpp"
#include "rankwire/model/units.hpp"
#include "util/settings.hpp"
#include "util/thread.hpp"
#include "vendor/shared_library.hpp"

namespace rw::tool::devices {
namespace {

std::string own_host() {
  char host[HOST_NAME_MAX + 1] = {};
  ::gethostname(host, HOST_NAME_MAX);
  return host;
}

/// Asked with the two functions that every driver has. If it starts, our build wants a newer driver than this sound
/// one.
bool cuda_starts_without_us(Duration timeout) {
  const std::optional<Status> started = call_with_timeout("rw-cuda", Deadline::after(timeout), []() -> Status {
    RW_ASSIGN(const vendor::SharedLibrary driver, vendor::SharedLibrary::open({"libcuda.so.1"}));
    int (*init)(unsigned) = nullptr;
    int (*count)(int*) = nullptr;
    RW_TRY(driver.require("cuInit", init));
    RW_TRY(driver.require("cuDeviceGetCount", count));
    int gpus = 0;
    return init(0) == 0 && count(&gpus) == 0 && gpus > 0 ? Status() : make_error(RW_ERROR_UNAVAILABLE, "no GPU");
  });
  return started && started->ok();
}

/// Even if it does not load.
bool is_rocm_installed() {
  const auto is_hip = [](const std::string& file) { return file.starts_with("libamdhip64.so"); };
  return amd::Hip::load().ok() ||
         std::ranges::any_of(
             topology::system::SystemRoot().list(process_environment("ROCM_PATH").value_or("/opt/rocm") + "/lib"),
             is_hip);
}

struct RcclFacts {
  std::string gpu;  ///< Unique in the job.
  std::string version;
  std::string complaint;

  void fields(auto& archive) { archive(gpu, version, complaint); }
};

/// Empty if these ranks can use RCCL.
std::string why_not_rccl(const std::vector<RcclFacts>& ranks) {
  std::map<std::string, std::size_t> users;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const RcclFacts& own = ranks[rank];
    if (!own.complaint.empty()) return fmt::format("rank {} cannot load it: {}", rank, own.complaint);
    if (own.version != ranks.front().version) {
      return fmt::format("rank 0 has version {} and rank {} has {}", ranks.front().version, rank, own.version);
    }
    if (const auto [user, is_first] = users.emplace(own.gpu, rank); !is_first) {
      return fmt::format("rank {} and rank {} share a GPU", user->second, rank);
    }
  }
  return {};
}

/// Collective. A host's ranks take its GPUs in turn.
Result<std::unique_ptr<Accelerator>> choose_amd(const Team& job, const std::vector<checks::GpuCensus>& all,
                                                Duration timeout) {
  const checks::GpuCensus& own = all[job.rank()];
  const auto is_neighbour = [&](const checks::GpuCensus& other) { return other.host == own.host; };
  const auto local_rank = std::count_if(all.begin(), all.begin() + job.rank(), is_neighbour);
  RW_ASSIGN(auto device, amd::HipDevice::open(static_cast<int>(local_rank % own.hip.gpus), timeout));
  const Result<vendor::Nccl> rccl = amd::load_rccl();
  const RcclFacts facts = {own.host + ' ' + device->pci_address(), rccl.ok() ? amd::show_version(*rccl) : "",
                           rccl.status().message()};
  RW_ASSIGN(const std::vector<RcclFacts> ranks, job.gather(facts));
  return make_hip_accelerator(std::move(device), why_not_rccl(ranks));
}

void add_use(std::vector<LinkUse>& uses, const LinkUse& use) {
  for (LinkUse& known : uses) {
    if (std::tie(known.transport, known.reason, known.host) == std::tie(use.transport, use.reason, use.host)) {
      known.pairs += use.pairs;
      return;
    }
  }
  uses.push_back(use);
}

}  // namespace

Result<std::unique_ptr<Accelerator>> open_accelerator(int ordinal, Duration timeout) {
  Result<std::unique_ptr<Accelerator>> nvidia = open_cuda_accelerator(ordinal, timeout);
  if (nvidia.status().code() != RW_ERROR_UNAVAILABLE) return nvidia;
  const Result<std::shared_ptr<const amd::HipDevice>> amd = amd::HipDevice::open(ordinal, timeout);
  if (amd.ok()) return make_hip_accelerator(*amd, "");
  if (amd.status().code() != RW_ERROR_UNAVAILABLE) return amd.status();
  if (nvidia.status().cause() == ErrorCause::kNoKernelsForGpu) return nvidia;
  return make_error(RW_ERROR_UNAVAILABLE, "{}; and no AMD GPU: {}", nvidia.status().message(), amd.status().message());
}

Status require_gpu(std::string_view purpose, Duration timeout) {
  int count = 0;
  if (rw_device_count(&count) == RW_OK) return {};
  const std::string cause = rw_last_error(nullptr);
  return make_error(RW_ERROR_UNAVAILABLE, "{}, but on {} there is {}{}", purpose, own_host(), cause,
                    amd::HipDevice::count(timeout).ok() ? ". Leave that out to use the AMD GPUs, through RCCL" : "");
}

Status check_device_exists(const Settings& settings, Backend backend) {
  const bool needs_nccl = backend != Backend::kRankwire;
  if (needs_nccl && settings.device.kind == DeviceKind::kCpu)
    return invalid_argument("--backend asks for NCCL, but the device is cpu");
  if (settings.device.kind != DeviceKind::kCuda && !needs_nccl) return {};
  return require_gpu(needs_nccl ? "--backend asks for NCCL" : "the device is cuda", settings.timeout);
}

Result<checks::GpuCensus> count_gpus(int rank, Duration timeout) {
  checks::GpuCensus census = {own_host()};
  const rw_status counted = rw_device_count(&census.cuda.gpus);
  if (counted != RW_OK && counted != RW_ERROR_UNAVAILABLE) return Error{counted, rw_last_error(nullptr), {rank}};
  if (census.cuda.gpus > 0) return census;
  census.has_nvml = vendor::SharedLibrary::open({"libnvidia-ml.so.1"}).ok();
  if (counted != RW_OK) {
    census.cuda.problem = rw_last_error(nullptr);
    census.cuda.lacks_software = cuda_starts_without_us(timeout);
  }
  const Result<int> amd = amd::HipDevice::count(timeout);
  if (amd.status().code() == RW_ERROR_TIMEOUT) return amd.status();
  census.hip = {amd.ok() ? *amd : 0, amd.status().message(), !amd.ok() && !is_rocm_installed()};
  return census;
}

Result<std::vector<checks::GpuCensus>> take_gpu_census(const Team& job, Duration timeout) {
  RW_ASSIGN(const checks::GpuCensus own, count_gpus(job.rank(), timeout));
  return job.gather(own);
}

Result<std::unique_ptr<Accelerator>> choose_accelerator(const Team& job, const Settings& settings, Backend backend) {
  if (settings.device.kind == DeviceKind::kCpu) return std::unique_ptr<Accelerator>();
  if (settings.device.kind == DeviceKind::kAuto) {
    RW_ASSIGN(const std::vector<checks::GpuCensus> all, take_gpu_census(job, settings.timeout));
    const auto without = std::ranges::find_if(all, [](const checks::GpuCensus& rank) { return rank.cuda.gpus == 0; });
    if (without != all.end()) {
      if (backend != Backend::kRankwire) {
        return make_error(RW_ERROR_UNAVAILABLE, "--backend asks for NCCL, but rank {} has no GPU",
                          without - all.begin());
      }
      if (std::ranges::any_of(all, [](const checks::GpuCensus& rank) { return rank.hip.gpus == 0; }))
        return std::unique_ptr<Accelerator>();
      return choose_amd(job, all, settings.timeout);
    }
    RW_TRY(start_library_gpus(job));
  }
  return open_cuda_accelerator(rw_comm_device(job.handle()), settings.timeout);
}

Status start_library_gpus(const Team& job) {
  void* nothing = nullptr;  // Asking for it starts them.
  RW_TRY(job.check(rw_alloc_device(job.handle(), 0, &nothing)));
  return job.check(rw_free(job.handle(), nothing));
}

Result<std::unique_ptr<Accelerator>> open_plain_nccl(const Team& job, const Accelerator& gpu, Duration timeout) {
  if (gpu.own_transport()) return make_error(RW_ERROR_UNAVAILABLE, "it does not run on AMD GPUs");
  return open_nccl_accelerator(job, gpu.ordinal(), timeout);
}

std::string show_limit(std::uint64_t own_up_to_bytes) {
  if (own_up_to_bytes == plan::GpuLimits::kEverySize) return "every size";
  return own_up_to_bytes == 0 ? "none" : "up to " + show_bytes(own_up_to_bytes);
}

Result<std::vector<LinkUse>> survey_links(const Team& job, const std::string& own_host, const Accelerator* gpu) {
  if (gpu != nullptr && gpu->own_transport())
    return std::vector<LinkUse>{{*gpu->own_transport(), gpu->path_reason(job), "", job.size() * (job.size() - 1) / 2}};
  RW_ASSIGN(const std::vector<std::string> hosts, job.gather(own_host));
  std::vector<LinkUse> own;
  for (int peer = job.rank() + 1; peer < job.size(); ++peer) {
    const bool on_host = gpu == nullptr;
    add_use(own, {on_host ? rw_comm_transport(job.handle(), peer) : rw_comm_device_transport(job.handle(), peer),
                  on_host ? rw_comm_transport_reason(job.handle(), peer) : rw_comm_device_reason(job.handle()),
                  hosts[peer] == own_host ? own_host : "", 1});
  }
  RW_ASSIGN(const auto everyones, job.gather(own));
  std::vector<LinkUse> all;
  for (const std::vector<LinkUse>& uses : everyones) {
    for (const LinkUse& use : uses) add_use(all, use);
  }
  return all;
}

}  // namespace rw::tool::devices
