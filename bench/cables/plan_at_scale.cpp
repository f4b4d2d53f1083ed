// Plans a job of 1,024 hosts with 8 ranks and 8 rails each, and prints what that cost one rank as JSON.
#include <numeric>

#include "comm/init/fabric.hpp"
#include "plan/plan.hpp"
#include "util/archive.hpp"

namespace rw {
namespace {

constexpr int kHosts = 1024;
constexpr int kRanksEach = 8;
constexpr int kRails = 8;

plan::PlanInputs make_cluster() {
  plan::PlanInputs inputs;
  for (int host = 0; host < kHosts; ++host) {
    const auto address = [&](int subnet) { return fmt::format("10.{}.{}.{}", subnet, host / 200, host % 200 + 1); };
    const std::string name = fmt::format("node{}", host);
    plan::HostInfo host_info{name, name, "", address(99)};
    host_info.machine.network.interfaces.push_back({"mgmt", "up", "igb", false, 1000, 1500, {{address(99), 16}}});
    for (int rail = 0; rail < kRails; ++rail) {
      const std::string interface = fmt::format("eth{}", rail);
      host_info.machine.network.interfaces.push_back(
          {interface, "up", "mlx5_core", false, 400'000, 9000, {{address(rail), 16}}});
      host_info.machine.network.rdma_ports.push_back(
          {fmt::format("mlx5_{}", rail), 1, "ACTIVE", "Ethernet", "", interface, 400, {{address(rail), interface}}});
    }
    inputs.host_infos.push_back(std::move(host_info));
    for (int cpu = 0; cpu < kRanksEach; ++cpu) inputs.ranks.push_back({host, {cpu}});
  }
  return inputs;
}

/// Up the tree and down again, from the rank that is furthest from its root.
int rounds_of_tiny_all_reduce(int size, std::size_t slot_bytes) {
  int rounds = 0;
  for (int rank = size - 1; rank != 0; rounds += 2) {
    const algorithms::ScheduleCache schedules({rank, size}, {.slot_bytes = slot_bytes, .all_mapped = false});
    const std::vector<algorithms::Step>& steps = schedules.all_reduce(8).steps;
    rank = std::find_if(steps.begin(), steps.end(), [](const algorithms::Step& step) {
             return step.action == algorithms::Action::kSend;
           })->peer;
  }
  return rounds;
}

int run() {
  const std::string facts = encode(make_cluster());
  const Clock::time_point start = Clock::now();
  const auto made = plan::Plan::make(*decode<plan::PlanInputs>(facts));
  if (!made.ok()) return fmt::print(stderr, "{}\n", made.status().message()), 1;
  const plan::Plan& plan = **made;
  std::vector<int> everyone(plan.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  for (const int peer : everyone) plan.route(0, peer);
  const algorithms::Fabric fabric{
      .slot_bytes = plan.slot_bytes(everyone), .all_mapped = false, .layout = comm::init::layout_of(plan, everyone)};
  const algorithms::ScheduleCache schedules({0, plan.size()}, fabric);
  const double seconds = to_seconds(Clock::now() - start);

  std::size_t most_connections = 0;
  for (int rank = 0; rank < plan.size(); ++rank) {
    std::size_t connections = kRanksEach - 1;
    for (const int peer : algorithms::ScheduleCache::regular_peers({rank, plan.size()}, fabric))
      connections += plan.route(rank, peer).paths.size();
    most_connections = std::max(most_connections, connections);
  }
  fmt::print("{{\"seconds\": {}, \"connections\": {}, \"rounds\": {}}}\n", seconds, most_connections,
             rounds_of_tiny_all_reduce(plan.size(), fabric.slot_bytes));
  return 0;
}

}  // namespace
}  // namespace rw

int main() { return rw::run(); }
