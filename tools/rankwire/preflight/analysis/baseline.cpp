#include "rankwire/preflight/analysis/baseline.hpp"

#include <fmt/ranges.h>

namespace rw::tool::preflight::analysis {
namespace {

constexpr const char* kAnywhere = "*";

}  // namespace

BaselineRate rate_of_group(std::string_view test, std::string_view label, bool on_gpus, std::uint64_t bytes,
                           const std::vector<std::string>& hosts, std::size_t ranks, double rate) {
  return {fmt::format("{} {} {} {} {} {}", test, label, on_gpus, bytes, hosts.size(), ranks),
          fmt::format("{}", fmt::join(hosts, " ")), rate};
}

BaselineRate rate_of_rail(const RailRate& rail) {
  // Not the transport: a cluster that has fallen back from verbs to TCP is slower than it was.
  return {"rail of " + rail.network, fmt::format("{} {} {} {}", rail.from, rail.from_port, rail.to, rail.to_port),
          rail.gbs};
}

Baseline::Baseline(const std::vector<BaselineRate>& rates) {
  for (const BaselineRate& old : rates) {
    rates_[{old.kind, old.place}].push_back(old.rate);
    rates_[{old.kind, kAnywhere}].push_back(old.rate);
  }
  for (auto& [key, known] : rates_) std::sort(known.begin(), known.end());
}

std::optional<double> Baseline::expect(const BaselineRate& now) const {
  auto found = rates_.find({now.kind, now.place});
  if (found == rates_.end()) found = rates_.find({now.kind, kAnywhere});
  if (found == rates_.end()) return std::nullopt;
  return found->second[(found->second.size() - 1) / 2];
}

}  // namespace rw::tool::preflight::analysis
