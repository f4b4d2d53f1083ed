#include "rankwire/model/units.hpp"
#include "rankwire/smoke/report.hpp"

namespace rw::tool::smoke {

report::RunSummary run_summary(const ClusterResult& cluster) {
  constexpr report::Metric kCopyRate = {"gpu_copy_bytes_per_second", "Read plus written, on the host's slowest GPU."};
  report::RunSummary summary = {"smoke", cluster.passed(), {}, cluster.all_findings};
  for (const NodeResult& node : cluster.nodes) {
    const report::Labels host = {{"host", node.host}};
    summary.nodes[node.host] = node.passed();
    for (const Check& check : node.checks) summary.checks.emplace_back(check).host = node.host;
    for (const GpuResult& gpu : node.gpus) {
      if (gpu.gemm_tflops) summary.add_rate(report::kGemmRate, host, *gpu.gemm_tflops * 1e12);
      if (gpu.copy_gbs) summary.add_rate(kCopyRate, host, *gpu.copy_gbs * 1e9);
    }
    if (node.all_reduce && node.all_reduce->gbs)
      summary.add_rate(report::kBusBandwidth, host, *node.all_reduce->gbs * 1e9);
  }
  return summary;
}

std::string verdict_line(const ClusterResult& cluster) {
  const std::vector<Finding>& findings = cluster.all_findings;
  const auto failures = std::ranges::count(findings, Level::kFail, &Finding::level);
  if (failures > 0) {
    return fmt::format("{}: {}{}", findings.front().code, findings.front().message,
                       failures > 1 ? fmt::format(" (and {})", count_of(failures - 1, "more failure")) : "");
  }
  const auto notable =
      filtered(findings, [](const Finding& each) { return each.level == Level::kWarn || each.is(Code::kUnchecked); });
  return notable.empty() ? "passed" : fmt::format("passed, with {}", listed(mapped(notable, &Finding::code)));
}

}  // namespace rw::tool::smoke
