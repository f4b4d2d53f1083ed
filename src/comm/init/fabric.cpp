#include "comm/init/fabric.hpp"

#include <map>

namespace rw::comm::init {

algorithms::Layout layout_of(const plan::Plan& plan, const connections::Members& members) {
  algorithms::Layout layout;
  std::map<int, int> numbers;
  connections::Members first_on_host;
  for (const int member : members) {
    const auto [entry, is_new] = numbers.try_emplace(plan.host_of(member), numbers.size());
    if (is_new) first_on_host.push_back(member);
    layout.host_of.push_back(entry->second);
  }
  if (numbers.size() == 1) return {};
  if (!plan.has_relays() || std::ssize(members) > plan::Plan::kMaxMeshRanks) return layout;
  int most_hops = 0;
  layout.hops.assign(numbers.size(), std::vector<int>(numbers.size()));
  for (std::size_t a = 0; a < numbers.size(); ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      const int hops = static_cast<int>(plan.route(first_on_host[a], first_on_host[b]).paths.front().size());
      layout.hops[a][b] = layout.hops[b][a] = hops;
      most_hops = std::max(most_hops, hops);
    }
  }
  if (most_hops == 1) layout.hops.clear();
  return layout;
}

algorithms::Fabric fabric_of(const connections::JobContext& job, const connections::Members& members) {
  const plan::Plan& plan = *job.plan;
  algorithms::Fabric fabric = {plan.chunk_bytes(members),
                               plan.all_mapped(members),
                               plan.crowded(),
                               job.settings.schedule,
                               job.settings.reduction == Reduction::kFastest,
                               layout_of(plan, members)};
  const plan::Thresholds thresholds = plan.thresholds(members);
  fabric.min_direct_bytes = thresholds.min_direct_bytes;
  fabric.one_shot_bytes = thresholds.one_shot_bytes;
  return fabric;
}

}  // namespace rw::comm::init
