

#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "rankwire/files/printable.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/plan/report.hpp"
#include "rankwire/preflight/figures/figures.hpp"

namespace rw::tool::preflight::figures {
namespace {

constexpr Colour kIdle = 0x9AA5B1;  // A link that carries no data.
constexpr std::size_t kMaxHostsInBoxes = 12;
constexpr std::size_t kMaxHostsInARow = 5;
constexpr std::size_t kHostsInABand = 32;
constexpr std::size_t kMaxListedFaults = 24;
constexpr double kPortType = 10;
constexpr double kWirePitch = 15;

/// A rail of a cable, or all of a host's ports on a switch.
struct Wire {
  bool carries_data = false;
  Health health = Health::kSound;
  std::string tip = {};
  int ports = 0;
  std::uint64_t speed_mbps = 0;
  std::map<int, std::string> port_names = {};  ///< By host record.
};

/// Which ports are to blame for the faulty rails.
class Blame {
 public:
  /// A bad port spoils its rails to all of its partners, so of two ends the one with more bad rails is blamed.
  explicit Blame(const std::vector<RailRate>& rails) {
    std::map<End, std::set<End>> partners;
    for (const RailRate& rail : rails) {
      partners[{rail.from, rail.from_port}].insert({rail.to, rail.to_port});
      partners[{rail.to, rail.to_port}].insert({rail.from, rail.from_port});
    }
    for (const RailRate& rail : rails) {
      const End from = {rail.from, rail.from_port};
      const End to = {rail.to, rail.to_port};
      if (partners[from].size() >= partners[to].size()) blame(from, rail);
      if (partners[to].size() >= partners[from].size()) blame(to, rail);
    }
  }

  void apply(Wire& wire, const std::string& host, const plan::Port& port) const {
    const auto found = worst_.find({host, port.name()});
    if (found == worst_.end() || health_of(found->second) <= wire.health) return;
    wire.health = health_of(found->second);
    wire.tip = describe(found->second);
  }

 private:
  using End = std::pair<std::string, std::string>;

  void blame(const End& end, const RailRate& rail) {
    RailRate& worst = worst_.try_emplace(end, rail).first->second;
    if (health_of(rail) > health_of(worst)) worst = rail;
  }

  std::map<End, RailRate> worst_;
};

struct CableLayout {
  std::vector<std::string> names;                                   ///< By host record.
  std::map<std::pair<int, int>, std::vector<Wire>> cables;          ///< By their two host records, the lower first.
  std::map<const plan::Subnet*, std::map<int, Wire>> switch_ports;  ///< By host record.
  std::vector<const plan::Subnet*> switches;                        ///< Those that carry data come first.
};

CableLayout layout_of(const plan::Plan& plan, const Blame& blame) {
  CableLayout layout;
  const std::vector<plan::HostInfo>& host_infos = plan.inputs().host_infos;
  for (const plan::HostInfo& host_info : host_infos) layout.names.push_back(report::short_name(host_info.host));
  for (const plan_command::MapEntry& entry : plan_command::cable_map(plan)) {
    const int first = entry.ends.front().first;
    const bool is_cable = entry.ends.size() == 2;
    if (!is_cable && !layout.switch_ports.contains(entry.subnet)) layout.switches.push_back(entry.subnet);
    Wire& wire = is_cable ? layout.cables[std::minmax(first, entry.ends.back().first)].emplace_back()
                          : layout.switch_ports[entry.subnet][first];
    wire.carries_data |= entry.use == plan_command::PortUse::kData || entry.use == plan_command::PortUse::kDead;
    for (const auto& [host_info, port] : entry.ends) {
      wire.speed_mbps = wire.ports++ == 0 ? port->speed_mbps : std::min(wire.speed_mbps, port->speed_mbps);
      std::string& names = wire.port_names[host_info];
      names += (names.empty() ? "" : " ") + report::short_name(port->name());
      if (wire.health == Health::kSound) {
        wire.tip += fmt::format("{}{} {} {}", wire.tip.empty() ? "" : ", ", host_infos[host_info].host, port->name(),
                                port->address_text());
      }
      blame.apply(wire, host_infos[host_info].host, *port);
    }
  }
  std::stable_partition(layout.switches.begin(), layout.switches.end(), [&](const plan::Subnet* subnet) {
    return std::ranges::any_of(layout.switch_ports[subnet], [](const auto& port) { return port.second.carries_data; });
  });
  return layout;
}

double room_for_names(const CableLayout& layout, double size) {
  double room = 0;
  for (const std::string& name : layout.names) room = std::max(room, room_for(name, size));
  return room;
}

void add_host_box(Drawing& drawing, Point centre, Point size, const std::string& name) {
  drawing.add(Box{centre - size * 0.5, size, {kTint, kMuted}});
  drawing.add(Label{centre, name, 12, Anchor::kMiddle});
}

/// Beside a wire that leaves the box round `from` in this direction.
void add_port_name(Drawing& drawing, Point from, Point direction, Point box, const std::string& name) {
  // Far enough for the letters to clear the box, at whatever angle the wire meets it.
  const double clearance = std::min((box.x / 2 + kWirePitch * std::abs(direction.y)) / std::abs(direction.x),
                                    (box.y / 2 + kWirePitch * std::abs(direction.x)) / std::abs(direction.y));
  const bool goes_left = direction.x < -0.001 || (direction.x < 0.001 && direction.y > 0);
  const Point reading = direction * (goes_left ? -1 : 1);
  const Point up = {reading.y, -reading.x};
  drawing.add(Label{from + direction * (clearance + 5) + up * (kWirePitch / 2), name, kPortType,
                    goes_left ? Anchor::kEnd : Anchor::kStart, kMuted, false,
                    std::atan2(reading.y, reading.x) * 180 / std::numbers::pi});
}

/// Side by side, with the marks of their faults spread along them. Between boxes there is room for the ports' names.
void add_cables(Drawing& drawing, Point a, Point b, const std::vector<Wire>& wires, std::optional<Point> box) {
  const Point along = b - a;
  const double length = std::hypot(along.x, along.y);
  const auto count = static_cast<double>(wires.size());
  const Point across = Point{-along.y, along.x} * ((box ? kWirePitch : std::min(3.0, 34 / count)) / length);
  std::vector<Point> marks;
  for (std::size_t i = 0; i < wires.size(); ++i) {
    const Wire& wire = wires[i];
    const double place = static_cast<double>(i) - (count - 1) / 2;
    const bool is_faulty = wire.health != Health::kSound;
    const Colour colour = is_faulty || wire.carries_data ? colour_of(wire.health) : kIdle;
    const double width = (wire.carries_data ? 2.5 : 1) / (box ? 1 : 2);
    drawing.add(Polyline{{a + across * place, b + across * place}, pen(colour, width, is_faulty), wire.tip});
    marks.push_back(a + across * place + along * (0.5 + place * std::min(18 / length, 0.1 / count)));
    if (!box) continue;
    add_port_name(drawing, a + across * place, along * (1 / length), *box, wire.port_names.begin()->second);
    add_port_name(drawing, b + across * place, along * (-1 / length), *box, wire.port_names.rbegin()->second);
  }
  for (std::size_t i = 0; i < wires.size(); ++i) {
    if (wires[i].health != Health::kSound) add_mark(drawing, marks[i], box ? 7 : 6, wires[i].health, wires[i].tip);
  }
}

/// The host records that have a cable, along the cables as far as those form a chain. Dead ones count: they are there.
std::vector<int> order_along_cables(const CableLayout& layout) {
  std::map<int, std::vector<int>> left;
  for (const auto& [ends, wires] : layout.cables) {
    left[ends.first].push_back(ends.second);
    left[ends.second].push_back(ends.first);
  }
  std::vector<int> order;
  while (!left.empty()) {
    auto here = std::ranges::min_element(left, {}, [](const auto& host_info) { return host_info.second.size(); });
    while (here != left.end()) {
      const auto host_info = left.extract(here);
      order.push_back(host_info.key());
      const auto next = std::ranges::find_if(host_info.mapped(), [&](int other) { return left.contains(other); });
      here = next != host_info.mapped().end() ? left.find(*next) : left.end();
    }
  }
  return order;
}

Drawing draw_direct_cables(const CableLayout& layout) {
  const std::vector<int> order = order_along_cables(layout);
  const auto count = static_cast<double>(order.size());
  const bool has_boxes = order.size() <= kMaxHostsInBoxes;
  double port_room = 0;
  std::size_t most_wires = 2;
  for (const auto& [ends, wires] : layout.cables) {
    most_wires = std::max(most_wires, wires.size());
    for (const Wire& wire : wires) {
      for (const auto& [host_info, name] : wire.port_names) port_room = std::max(port_room, room_for(name, kPortType));
    }
  }
  const double bundle = static_cast<double>(most_wires + 1) * kWirePitch;
  const Point box = {std::max(room_for_names(layout, 12) + 24, bundle), bundle};
  const double pitch = box.x + 2 * port_room + 3 * kWirePitch + bundle;
  bool is_row = order.size() <= kMaxHostsInARow && layout.cables.size() + 1 == order.size();
  for (std::size_t i = 1; i < order.size(); ++i) is_row &= layout.cables.contains(std::minmax(order[i - 1], order[i]));

  const double radius = has_boxes ? pitch / 2 / std::sin(std::numbers::pi / count) : std::max(count * 3.0, 150.0);
  const Point margin = has_boxes ? box * 0.5 + Point{10, 10} : Point{1, 1} * (room_for_names(layout, 10) + 20);
  Drawing drawing = {"", (margin + (is_row ? Point{(count - 1) * pitch / 2, 0} : Point{radius, radius})) * 2};
  std::map<int, Point> centres;
  std::map<int, double> angles;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const auto place = static_cast<double>(i);
    const double angle = angles[order[i]] = std::numbers::pi * ((2 * place - 1) / count - 0.5);
    centres[order[i]] = is_row ? margin + Point{place * pitch, 0}
                               : drawing.size * 0.5 + Point{std::cos(angle), std::sin(angle)} * radius;
  }
  if (has_boxes) {  // A polygon is smaller than its circle.
    const auto [top, bottom] = std::ranges::minmax(mapped(centres, [](const auto& each) { return each.second.y; }));
    for (auto& [host_info, centre] : centres) centre.y += margin.y - top;
    drawing.size.y = bottom - top + 2 * margin.y;
  }
  for (const auto& [ends, wires] : layout.cables)
    add_cables(drawing, centres[ends.first], centres[ends.second], wires,
               has_boxes ? std::optional(box) : std::nullopt);
  for (const auto& [host_info, centre] : centres) {
    if (has_boxes) {
      add_host_box(drawing, centre, box, layout.names[host_info]);
      continue;
    }
    const Point outward = {std::cos(angles[host_info]), std::sin(angles[host_info])};
    const bool is_left = outward.x < 0;
    drawing.add(Circle{centre, 4, {kTint, kMuted}});
    drawing.add(Label{centre + outward * 11, layout.names[host_info], 10, is_left ? Anchor::kEnd : Anchor::kStart, kInk,
                      false, angles[host_info] * 180 / std::numbers::pi + (is_left ? 180 : 0)});
  }
  return drawing;
}

std::string switch_title(const plan::Subnet& subnet, const std::map<int, Wire>& ports) {
  std::string title =
      fmt::format("{} {}", subnet.kind == plan::Subnet::Kind::kRouted ? "routed" : "switch", subnet.name);
  const Wire& first = ports.begin()->second;
  const auto all_share = [&](auto field) {
    return std::ranges::all_of(ports, [&](const auto& port) { return port.second.*field == first.*field; });
  };
  std::map<std::string, std::size_t> hosts_with;
  for (const auto& [host_info, wire] : ports) ++hosts_with[wire.port_names.at(host_info)];
  const auto& [usual, hosts] = *std::ranges::max_element(hosts_with, {}, [](const auto& each) { return each.second; });
  title += fmt::format(", {}{}", hosts < ports.size() ? "mostly " : "", usual);
  if (first.speed_mbps > 0 && all_share(&Wire::speed_mbps)) title += fmt::format(", {:g} Gb/s", first.speed_mbps / 1e3);
  return title;
}

/// Some of the hosts, as columns, crossed by a bar for each switch that one of them is on.
Drawing draw_switch_band(const CableLayout& layout, int first, int end) {
  constexpr double kRow = 20;
  const Point box = {room_for_names(layout, 12) + 24, 28};
  const bool has_boxes = layout.names.size() * (box.x + 10) <= 860;
  const double pitch = has_boxes ? box.x + 10 : 26;
  const double top = has_boxes ? box.y + 6 : room_for_names(layout, 11) + 8;
  double left = 0;
  for (const auto& [subnet, ports] : layout.switch_ports)
    left = std::max(left, room_for(switch_title(*subnet, ports), 11) + 16);
  const auto x_of = [&](int host_info) { return left + (host_info - first + 0.5) * pitch; };

  Drawing drawing;
  Drawing marks;
  std::map<int, double> lowest;
  double y = top;
  for (const plan::Subnet* subnet : layout.switches) {
    const std::map<int, Wire>& ports = layout.switch_ports.at(subnet);
    if (ports.lower_bound(first) == ports.lower_bound(end)) continue;
    y += kRow;
    bool carries_data = false;
    for (auto port = ports.lower_bound(first); port != ports.lower_bound(end); ++port) {
      const auto& [host_info, wire] = *port;
      carries_data |= wire.carries_data;
      lowest[host_info] = y;
      if (wire.carries_data || wire.health != Health::kSound) {
        add_mark(marks, {x_of(host_info), y}, 8, wire.health, wire.tip);
      } else {
        marks.add(Circle{{x_of(host_info), y}, 3.5, {kPaper, kIdle, 1.5}, wire.tip});
      }
    }
    drawing.add(Polyline{{{left, y}, {x_of(end) - pitch / 2, y}}, carries_data ? pen(kBlue, 2.5) : pen(kIdle)});
    drawing.add(Label{{left - 8, y}, switch_title(*subnet, ports), 11, Anchor::kEnd, carries_data ? kInk : kMuted});
  }
  for (int host_info = first; host_info < end; ++host_info) {
    const double x = x_of(host_info);
    if (lowest.contains(host_info)) drawing.add(Polyline{{{x, top}, {x, lowest[host_info]}}, pen(kFaint)});
    if (has_boxes) {
      add_host_box(drawing, {x, top - box.y / 2}, box, layout.names[host_info]);
    } else {
      drawing.add(Label{{x, top - 4}, layout.names[host_info], 11, Anchor::kStart, kInk, false, -90});
    }
  }
  drawing.place(marks, {});
  drawing.size = {x_of(end), y + kRow};
  return drawing;
}

Drawing draw_key() {
  Drawing key;
  Point at = {10, 17};
  for (const auto& [name, paint] : {std::pair{"data", pen(kBlue, 2.5)}, {"control or unused", pen(kIdle)}}) {
    key.add(Polyline{{at, at + Point{22, 0}}, paint});
    key.add(Label{at + Point{28, 0}, name, 11});
    at.x += 42 + room_for(name, 11);
  }
  key.size = {add_key_to_faults(key, at).x, 40};
  return key;
}

/// Each mark in words, for paper and for readers with no pointer.
Drawing list_faults(const CableLayout& layout) {
  std::set<std::pair<Health, std::string>, std::greater<>> faults;
  for (const auto& [ends, wires] : layout.cables) {
    for (const Wire& wire : wires) faults.emplace(wire.health, wire.tip);
  }
  for (const auto& [subnet, ports] : layout.switch_ports) {
    for (const auto& [host_info, wire] : ports) faults.emplace(wire.health, wire.tip);
  }
  std::erase_if(faults, [](const auto& fault) { return fault.first == Health::kSound; });
  Drawing list;
  const auto add_line = [&](const std::string& text) {
    list.add(Label{{26, list.size.y + 9}, text, 11});
    list.size = {std::max(list.size.x, 30 + room_for(text, 11)), list.size.y + 18};
  };
  auto fault = faults.begin();
  for (std::size_t listed = 0; listed < kMaxListedFaults && fault != faults.end(); ++listed, ++fault) {
    add_mark(list, {12, list.size.y + 9}, 6, fault->first);
    add_line(std::string(files::first_characters(fault->second, 160)));
  }
  if (fault != faults.end()) add_line(fmt::format("and {} more", faults.size() - kMaxListedFaults));
  return list;
}

}  // namespace

std::vector<Drawing> draw_cables(const plan::Plan& plan, const std::vector<RailRate>& rails) {
  const CableLayout layout =
      layout_of(plan, Blame(filtered(rails, [](const RailRate& rail) { return health_of(rail) != Health::kSound; })));
  if (layout.cables.empty() && layout.switches.empty()) return {};

  std::vector<Drawing> parts = {draw_key()};
  const auto add_below = [&](const Drawing& part) {
    Drawing& whole = parts.back();
    whole.place(part, {0, whole.size.y});
    whole.size = {std::max(whole.size.x, part.size.x), whole.size.y + part.size.y};
  };
  add_below(list_faults(layout));
  if (!layout.cables.empty()) add_below(draw_direct_cables(layout));
  for (std::size_t first = 0; first < layout.names.size() && !layout.switches.empty(); first += kHostsInABand) {
    if (first > 0) parts.emplace_back();
    add_below(draw_switch_band(layout, static_cast<int>(first),
                               static_cast<int>(std::min(first + kHostsInABand, layout.names.size()))));
  }
  for (Drawing& part : parts)
    part.title = fmt::format("The cables and switches between {}", count_of(plan.hosts(), "host"));
  return parts;
}

}  // namespace rw::tool::preflight::figures
