#include "plan/gpu_limits.hpp"

#include <bit>

namespace rw::plan {
namespace {

constexpr std::uint64_t kKibibyte = 1024;

/// The first kinds, in which every rank waits for every other in NCCL too. In the rest NCCL lets ranks run ahead, which
/// our kernels do not, so only a tuning gives those to us.
constexpr std::size_t kKindsAmongAll = 4;

std::uint64_t default_limit(const GpuPlan& plan) {
  switch (plan.machine()) {
    // vLLM's own all-reduce, which beats NCCL on NVLink, is a one-shot like ours up to 256 KiB at any number of ranks.
    case GpuMachine::kOneGpu:
    case GpuMachine::kNvlink: return 256 * kKibibyte;
    // TensorFold keeps 256 KiB between two GPUs on the same kind of mailbox. Each further peer is read over the same
    // bus.
    case GpuMachine::kPcie: return std::bit_floor(256 * kKibibyte / (plan.size() - 1));
    // RoCEnante, which has the same design, reports 1.5 MB in a third of NCCL's time on four Sparks.
    case GpuMachine::kSparks: return 1024 * kKibibyte;
    // The GPUs of a host share its NICs, and we do not reduce within a host first, as NCCL does. This is an estimate.
    case GpuMachine::kPlainRdma: return 16 * kKibibyte;
    // NCCL reduces inside an NVSwitch, and its NICs read the GPU's memory. Where we have only TCP, it may have a
    // plug-in for a faster network, such as EFA. Unknown wiring may be any of these.
    default: return 0;
  }
}

}  // namespace

std::vector<std::pair<const char*, std::uint64_t>> GpuLimits::by_name() const {
  std::vector<std::pair<const char*, std::uint64_t>> named;
  for (std::size_t i = 0; i < kKinds.size(); ++i)
    named.emplace_back(algorithms::traits_of(kKinds[i]).name, own_up_to_bytes[i]);
  named.emplace_back(kExactName, own_exact_up_to_bytes);
  return named;
}

bool GpuLimits::keeps(algorithms::Collective kind, std::uint64_t bytes) const {
  if (kind == algorithms::Collective::kAllGatherV) kind = algorithms::Collective::kAllGather;
  if (kind == algorithms::Collective::kRecv) kind = algorithms::Collective::kSend;
  const auto* const place = std::ranges::find(kKinds, kind);
  if (place == kKinds.end()) return true;
  const std::uint64_t limit = own_up_to_bytes[place - kKinds.begin()];
  return goes_by_size(kind) ? bytes <= limit : limit == kEverySize;
}

GpuLimits default_gpu_limits(const GpuPlan& plan) {
  GpuLimits limits = limits_without_kernels();
  std::fill_n(limits.own_up_to_bytes.begin(), kKindsAmongAll, default_limit(plan));
  // NCCL needs two groups and a fold for an exact sum, which its own model of a network puts at 30 us or more. In that
  // time a proxy or PCIe carries about this much. Elsewhere NCCL has no faster way for the operands than our kernels
  // have.
  const GpuMachine machine = plan.machine();
  const auto may_use_peers = [](const GpuRank& rank) { return rank.has_peer_access && !rank.forbids_peer_access; };
  const bool has_faster_way =
      machine == GpuMachine::kGpudirect || machine == GpuMachine::kTcp || machine == GpuMachine::kUnknown ||
      (plan.pairs_on(GpuTransport::kStaged) != 0 && std::ranges::any_of(plan.inputs().ranks, may_use_peers));
  limits.own_exact_up_to_bytes = has_faster_way ? 256 * kKibibyte : GpuLimits::kEverySize;
  return limits;
}

bool must_keep_sends(const GpuPlan& plan) {
  const bool is_nccls = default_limit(plan) == 0 && plan.machine() != GpuMachine::kUnknown;
  return std::ranges::any_of(plan.inputs().ranks, [&](const GpuRank& rank) {
    return rank.independent_sends == IndependentSends::kAlways ||
           (rank.independent_sends == IndependentSends::kUnlessSlow && !is_nccls);
  });
}

std::string describe_limits(const GpuLimits& limits, const GpuPlan& plan) {
  return limits.is_tuned ? "NCCL above the tuned limits"
                         : fmt::format("NCCL above the default limits for {}", name_of(plan.machine()));
}

GpuLimits limits_without_kernels() { return {std::vector<std::uint64_t>(GpuLimits::kKinds.size(), 0), 0}; }

}  // namespace rw::plan
