#include "rankwire/preflight/figures/health.hpp"

#include <fmt/format.h>

#include "rankwire/preflight/figures/cases.hpp"

namespace rw::tool::preflight::figures {
namespace {

void add_sends(std::vector<RailRate>& rails, const Diagnosis& diagnosis, const TestRun& run) {
  const std::vector<Case> cases = cases_of(run);
  const bool has_own = std::ranges::any_of(cases, [](const Case& each) { return !each.any().by_nccl; });
  for (const Case& each : cases) {
    if (has_own && each.any().by_nccl) continue;
    for (const Case::Group& group : each.groups) {
      const int from = node_of(diagnosis.nodes, group.ranks.front());
      const int to = node_of(diagnosis.nodes, group.ranks.back());
      if (from < 0 || to < 0) continue;
      RailRate rail = {diagnosis.nodes[from].host.name, diagnosis.nodes[to].host.name,
                       fmt::format("rank {}", group.ranks.front()), fmt::format("rank {}", group.ranks.back())};
      for (const auto& [size, measurement] : group.measurements) {
        rail.gbs = measurement->busbw_gbs;
        rail.wrong += measurement->wrong;
        if (!rail.is_slow()) rail.retest = measurement->retest;
      }
      rails.push_back(std::move(rail));
    }
  }
}

}  // namespace

Health health_of(const Measurement& measurement) {
  if (measurement.wrong > 0) return Health::kWrong;
  return measurement.is_slow() ? Health::kSlow : Health::kSound;
}

Health health_of(const RailRate& rail) {
  if (rail.wrong > 0) return Health::kWrong;
  if (!rail.fault.empty()) return Health::kDead;
  return rail.is_slow() ? Health::kSlow : Health::kSound;
}

const char* name_of(Health health) {
  return std::array{"ok", "slow", "wrong data", "dead"}.at(static_cast<std::size_t>(health));
}

report::Colour colour_of(Health health) {
  return std::array{report::kBlue, report::kAmber, report::kRed, report::kRed}.at(static_cast<std::size_t>(health));
}

void add_mark(report::Drawing& drawing, report::Point centre, double radius, Health health, const std::string& tip) {
  const auto at = [&](double x, double y) { return centre + report::Point{x, y} * radius; };
  const report::Paint paint = {colour_of(health), report::kInk, radius / 7};
  switch (health) {
    case Health::kSound: drawing.add(report::Circle{centre, radius * 0.6, {report::kBlue}, tip}); break;
    case Health::kSlow: drawing.add(report::Polyline{{at(-1, -0.8), at(1, -0.8), at(0, 1)}, paint, tip}); break;
    case Health::kWrong: drawing.add(report::Polyline{{at(-1, 0), at(0, -1), at(1, 0), at(0, 1)}, paint, tip}); break;
    case Health::kDead:
      drawing.add(report::Box{at(-0.9, -0.9), report::Point{1.8, 1.8} * radius, {report::kRed}, tip});
      for (const double side : {-0.55, 0.55})
        drawing.add(
            report::Polyline{{at(side, -0.55), at(-side, 0.55)}, report::pen(report::kPaper, radius / 3.5), tip});
  }
}

report::Point add_key_to_faults(report::Drawing& drawing, report::Point at) {
  for (const Health health : {Health::kSlow, Health::kWrong, Health::kDead}) {
    add_mark(drawing, at + report::Point{7, 0}, 7, health);
    drawing.add(report::Label{at + report::Point{19, 0}, name_of(health), 11});
    at.x += 33 + report::room_for(name_of(health), 11);
  }
  return at;
}

std::string describe(const RailRate& rail) {
  const Health health = health_of(rail);
  const std::string ends = fmt::format("{} {} → {} {}", rail.from, rail.from_port, rail.to, rail.to_port);
  if (health == Health::kDead) return fmt::format("{}: dead, {}", ends, rail.fault);
  return fmt::format("{}: {:.2f} GB/s, {}", ends, rail.best_gbs(), name_of(health));
}

MeasuredLinks measured_links(const Diagnosis& diagnosis) {
  MeasuredLinks links = {"link-scan", {}};
  for (const TestRun& run : diagnosis.tests) links.rails.insert(links.rails.end(), run.rails.begin(), run.rails.end());
  if (!links.rails.empty()) return links;
  links.source = "inter-p2p";
  for (const TestRun& run : diagnosis.tests) {
    if (is_one_way(run)) add_sends(links.rails, diagnosis, run);
  }
  return links;
}

}  // namespace rw::tool::preflight::figures
