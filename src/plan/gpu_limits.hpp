// Up to which size our kernels take each collective, where NCCL could.
#pragma once

#include <array>

#include "algorithms/collective.hpp"
#include "plan/gpu_plan.hpp"

namespace rw::plan {

struct GpuLimits {
  static constexpr std::uint64_t kEverySize = UINT64_MAX;

  /// The kinds that have a limit. Ranks differ in the sizes of the last two, so for those any limit but kEverySize
  /// gives every call to NCCL.
  static constexpr std::array kKinds = {algorithms::Collective::kAllReduce,     algorithms::Collective::kAllGather,
                                        algorithms::Collective::kReduceScatter, algorithms::Collective::kAllToAll,
                                        algorithms::Collective::kBroadcast,     algorithms::Collective::kReduce,
                                        algorithms::Collective::kGather,        algorithms::Collective::kScatter,
                                        algorithms::Collective::kAllToAllV,     algorithms::Collective::kSend};

  static constexpr bool goes_by_size(algorithms::Collective kind) {
    return kind != algorithms::Collective::kAllToAllV && !algorithms::is_point_to_point(kind);
  }

  static constexpr const char* kExactName = "exact_reduction";

  /// Each limit with its name, as reports and files have it.
  std::vector<std::pair<const char*, std::uint64_t>> by_name() const;

  /// `bytes` are those of a rank's larger buffer, as `bench` counts them.
  bool keeps(algorithms::Collective kind, std::uint64_t bytes) const;

  std::vector<std::uint64_t> own_up_to_bytes = std::vector<std::uint64_t>(kKinds.size(), kEverySize);  ///< As kKinds.
  /// For the reductions that NCCL may not take whole. Above this it carries their operands, and our kernel folds them.
  std::uint64_t own_exact_up_to_bytes = kEverySize;
  bool is_tuned = false;

  void keep_sends() { own_up_to_bytes.back() = kEverySize; }

  void fields(auto& archive) { archive(own_up_to_bytes, own_exact_up_to_bytes, is_tuned); }
};

/// Cautious limits for the plan's kind of machine.
GpuLimits default_gpu_limits(const GpuPlan& plan);

/// Whether a rank needs the sends to be independent. NCCL cannot take them then, since it keeps all calls in one order.
bool must_keep_sends(const GpuPlan& plan);

/// For the reason, where there are both backends.
std::string describe_limits(const GpuLimits& limits, const GpuPlan& plan);

/// Those of a communicator that has only NCCL.
GpuLimits limits_without_kernels();

}  // namespace rw::plan
