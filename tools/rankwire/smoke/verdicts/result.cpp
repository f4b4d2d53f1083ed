#include "rankwire/smoke/verdicts/result.hpp"

#include <fmt/format.h>

#include "util/text.hpp"

namespace rw::tool::smoke::verdicts {

std::string_view topic_of(const Finding& finding) {
  constexpr std::pair<std::string_view, std::string_view> kCodesByTopic[] = {
      {"gpu_visibility", "missing-gpu lost-gpu no-nvml gpu-without-driver bad-visible-devices"},
      {"gpu_processes", "foreign-process gpu-busy gpu-memory-full"},
      {"gpu_link", "narrow-pcie low-pcie-speed"},
      {"gpu", "broken-gpu gpu-ecc-errors gpu-needs-recovery gpu-throttled below-floor gpu-outlier"},
      {"xgmi", "xgmi-links-down nvlink-lanes-down nvswitch-not-routing"},
      {"rccl", "all-reduce-failed"},
      {"dmesg", "gpu-xid gpu-kernel-error host-kernel-error"},
      {"nic",
       "rdma-down rdma-port-down rdma-port-count rdma-link-errors no-gid wrong-gid-index bad-ib-hca no-libibverbs "
       "rdma-unusable registration-failed"},
      {"host_limits", "low-memlock small-shm too-few-cores low-memory"},
      {"tooling", "driver-hung"},
      {"tooling_inventory", "missing-tool"},
      {"drift", "drift"}};
  for (const auto& [topic, codes] : kCodesByTopic) {
    if (std::ranges::count(split(codes, ' '), finding.code) > 0) return topic;
  }
  return "node";
}

std::vector<std::string> NodeResult::fail_reasons() const {
  std::vector<std::string> reasons;
  for (const Finding& finding : findings) {
    if (finding.level != Level::kFail) continue;
    reasons.push_back(fmt::format("{}: {} ({})", topic_of(finding), finding.message, finding.code));
  }
  return reasons;
}

}  // namespace rw::tool::smoke::verdicts
