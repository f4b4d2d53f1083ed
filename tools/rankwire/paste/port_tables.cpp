#include <algorithm>
#include <utility>

#include "rankwire/files/printable.hpp"
#include "rankwire/paste/tables.hpp"

namespace rw::tool::paste {
namespace {

constexpr std::size_t kGidLength = 39;
constexpr std::string_view kCountKey = "n_gids_found=";

/// "mlx5_0", and "mlx4_0:2" for a device's further ports.
Result<MachineNic*> port_named(Reading& reading, std::string_view device, int port) {
  const std::string name = port > 1 ? fmt::format("{}:{}", device, port) : std::string(device);
  std::vector<MachineNic>& nics = reading.machine.nics;
  if (const auto known = std::ranges::find(nics, name, &MachineNic::name); known != nics.end()) return &*known;
  RW_TRY(check_size(reading.source, 0, nics.size() + 1));
  nics.emplace_back().name = name;
  return &nics.back();
}

/// A selection that starts a little late takes the first letters off the first row.
void mend_first_name(std::vector<MachineNic>& nics, std::vector<GidTable>& tables) {
  if (nics.size() < 2 || tables[0].slots.size() != 1 || !nics[1].name.ends_with(nics[0].name)) return;
  if (tables[0].slots[0].index >= tables[1].slots[0].index) return;
  if (nics[0].interface != nics[1].interface && !nics[1].interface.empty()) return;
  tables[1].slots.insert(tables[1].slots.begin(), tables[0].slots[0]);
  nics.erase(nics.begin());
  tables.erase(tables.begin());
}

/// Empty if the word is no logical state of a port.
std::optional<bool> is_active(std::string_view state) {
  if (state.starts_with("PORT_")) state.remove_prefix(state.find('_') + 1);
  if (state == "Active" || state == "ACTIVE") return true;
  for (const std::string_view other : {"Down", "DOWN", "Initializing", "INIT", "Armed", "ARMED"}) {
    if (state == other) return false;
  }
  return std::nullopt;
}

/// "State: Active", "state: 4: ACTIVE", "Rate: 200" or "link_layer: Ethernet". A port's first value stands.
void note_value(MachineNic& nic, files::Words words) {
  const std::string_view key = words[0];
  if (key == "State:" || key == "state:") {
    agree(nic.up, is_active(words[words.size() > 2 && words[1].ends_with(':') ? 2 : 1]));
  } else if (key == "Rate:" || key == "rate:") {
    const std::optional<double> rate = parse_number<double>(words[1]);
    if (rate > 0 && rate < 1e6) agree(nic.rate_gbps, rate);
  } else if (key == "link_layer:" || (key == "Link" && words[1] == "layer:")) {
    const std::string_view layer = words[key == "Link" && words.size() > 2 ? 2 : 1];
    agree(nic.kind, layer == "Ethernet" ? "RoCE" : layer == "InfiniBand" ? "InfiniBand" : "");
  }
}

}  // namespace

Status PortTableFinder::take(const files::Line& line) {
  const files::Words words = line.words;
  // A state that was cut is no known word, but a number still looks like one.
  const bool ends_in_fragment = line.may_be_cut && words.back().find_first_of("0123456789") != std::string_view::npos;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at] == "GID" && at >= 2 && words[at - 1] == "INDEX" && words[at - 2] == "PORT") {
      RW_TRY(finish_gids(std::nullopt));
      has_header_ = true;
    } else if (words[at].starts_with(kCountKey)) {
      const std::optional<int> count = parse_number<int>(words[at].substr(kCountKey.size()));
      RW_TRY(finish_gids(line.may_be_cut && count < gid_rows_ ? std::nullopt : count));
    } else if (at >= 3 && words[at].size() == kGidLength && words[at][4] == ':') {
      RW_TRY(take_gid(line, at));
    } else if (at >= 3 && words[at] == "==>") {
      RW_TRY(take_interface(line, at));
    } else {
      RW_TRY(take_state(line.number, words.subspan(at, words.size() - at - (ends_in_fragment ? 1 : 0))));
    }
  }
  return {};
}

Status PortTableFinder::finish() {
  RW_TRY(finish_gids(std::nullopt));
  RW_TRY(finish_states());
  return interfaces_ ? merger_.add(*std::exchange(interfaces_, std::nullopt)) : Status();
}

/// DEVICE PORT INDEX GID [IPV4] VERSION [INTERFACE], with `at` on the GID.
Status PortTableFinder::take_gid(const files::Line& line, std::size_t at) {
  const files::Words words = line.words;
  const std::optional<std::uint8_t> port = parse_number<std::uint8_t>(words[at - 2]);
  const std::optional<std::uint8_t> index = parse_number<std::uint8_t>(words[at - 1]);
  if (!port || !index || !files::is_device_name(words[at - 3])) return {};
  ++gid_rows_;
  topology::net::GidSlot slot = {*index, topology::net::gid_address(std::string(words[at]))};
  if (slot.address.empty()) return {};

  files::Words rest = words.subspan(at + 1);
  if (!rest.empty() && rest[0].find('.') != std::string_view::npos) rest = rest.subspan(1);
  if (!rest.empty() && rest[0] == "RoCE") rest = rest.subspan(1);
  if (!rest.empty() && (rest[0] == "v1" || rest[0] == "v2")) slot.is_roce_v2 = rest[0] == "v2";
  const bool has_interface = slot.is_roce_v2.has_value() && rest.size() > 1 && files::is_device_name(rest[1]);

  if (!gids_) gids_ = Reading{{file_, line.number, "show_gids"}};
  RW_ASSIGN(MachineNic* const nic, port_named(*gids_, words[at - 3], *port));
  if (has_interface && !line.may_be_cut) agree(nic->interface, std::string(rest[1]));
  if (slot.is_roce_v2 == true || (has_interface && !rest[1].starts_with('i'))) {
    nic->kind = "RoCE";
  } else if (slot.is_roce_v2 == false && !line.may_be_cut) {
    agree(nic->kind,
          "InfiniBand");  // Its entries read "v1", with no interface or with one for IP over InfiniBand.
  }
  const std::size_t number = nic - gids_->machine.nics.data();
  if (number == gids_->gid_tables.size()) gids_->gid_tables.push_back({nic->name});
  std::vector<topology::net::GidSlot>& slots = gids_->gid_tables[number].slots;
  const auto place = std::ranges::lower_bound(slots, slot.index, {}, &topology::net::GidSlot::index);
  if (place == slots.end() || place->index != slot.index) {
    slots.insert(place, std::move(slot));
  } else if (place->address != slot.address) {
    return bad_input({file_, line.number}, "GID {} of {} is listed again, with another value", slot.index, nic->name);
  }
  return {};
}

/// "mlx5_0 port 1 ==> eth0 (Up)", or with -v "BUS_ID mlx5_0 (MODEL) ... port 1 (ACTIVE) ==> eth0 (Up)".
Status PortTableFinder::take_interface(const files::Line& line, std::size_t at) {
  constexpr std::size_t kMaxWordsBefore = 64;
  const files::Words words = line.words;
  const files::Words before = words.first(at).last(std::min(at, kMaxWordsBefore));
  const std::size_t count = before.size();
  // Before the arrow is "port 1", "port 1 (ACTIVE)" or "port 1 (DOWN )".
  std::size_t keyword = 0;
  for (std::size_t back = 2; back <= 4 && back < count && keyword == 0; ++back) {
    if (before[count - back] == "port") keyword = count - back;
  }
  if (keyword == 0) return {};
  const bool is_verbose = keyword != count - 2;
  const auto bus_id = std::ranges::find_if(before.first(keyword), is_bus_id);
  const bool has_bus_id = is_verbose && bus_id != before.first(keyword).end();
  const std::string_view device = has_bus_id ? bus_id[1] : before[keyword - 1];
  const std::optional<std::uint8_t> port = parse_number<std::uint8_t>(before[keyword + 1]);
  if (!port || !files::is_device_name(device)) return {};

  if (!interfaces_) interfaces_ = Reading{{file_, line.number, "ibdev2netdev"}};
  RW_ASSIGN(MachineNic* const nic, port_named(*interfaces_, device, *port));
  if (has_bus_id) nic->bus_id = *bus_id;
  const std::string_view state = at + 2 < words.size() ? words[at + 2] : "";
  if (state != "(Up)" && state != "(Down)") {
    if (interfaces_->gaps.empty()) interfaces_->gaps.push_back("the line of " + nic->name + " has no state");
    return {};
  }
  // The state is the interface's. An InfiniBand port works without IP over InfiniBand, so that being down says nothing.
  const std::string interface(files::first_characters(words[at + 1], 64));
  std::optional<bool> up = state == "(Up)";
  if (up == false && interface.starts_with("ib")) up.reset();
  if (is_verbose) up = before[keyword + 2] == "(ACTIVE)";
  if (agree(nic->interface, interface) && !agree(nic->up, up)) {
    return bad_input({file_, line.number}, "{} is listed both as up and as down", nic->name);
  }
  if (up == true) nic->up = true;  // A port is listed once for each of its interfaces.
  return {};
}

/// ibstat, ibstatus and ibv_devinfo name a device, then each of its ports, and then give a value a line.
Status PortTableFinder::take_state(int line, files::Words words) {
  if (words.size() < 2) return {};
  const auto start_device = [&](std::string_view name, const char* format) -> Status {
    if (name.size() > 2 && name.starts_with('\'') && name.ends_with('\'')) name = name.substr(1, name.size() - 2);
    if (!files::is_device_name(name)) return {};
    // Each device is a reading, so that the merger sees one that is listed again.
    RW_TRY(finish_states());
    states_ = Reading{{file_, line, format}};
    device_ = name;
    return {};
  };
  const auto start_port = [&](std::string_view word) -> Status {
    const auto number = parse_number<std::uint8_t>(word.substr(0, word.find(':')));
    if (!states_ || !number) return {};
    RW_ASSIGN(port_, port_named(*states_, device_, *number));
    return {};
  };
  if ((words[0] == "CA" || words[0] == "CA:") && words[1].starts_with('\'')) return start_device(words[1], "ibstat");
  if (words[0] == "hca_id:") return start_device(words[1], "ibv_devinfo");
  if (words.size() >= 5 && words[0] == "Infiniband" && words[1] == "device") {
    RW_TRY(start_device(words[2], "ibstatus"));
    return start_port(words[4]);
  }
  if (words[0] == "port:" || (words[0] == "Port" && words[1].ends_with(':'))) return start_port(words[1]);
  if (port_ != nullptr) note_value(*port_, words);
  return {};
}

Status PortTableFinder::finish_states() {
  port_ = nullptr;
  std::optional<Reading> reading = std::exchange(states_, std::nullopt);
  if (!reading) return {};
  const std::vector<MachineNic>& ports = reading->machine.nics;
  if (ports.empty() || !ports.back().up) reading->gaps.push_back(fmt::format("{} has no state", device_));
  return merger_.add(*reading);
}

Status PortTableFinder::finish_gids(std::optional<int> stated_count) {
  const bool has_header = std::exchange(has_header_, false);
  const int rows = std::exchange(gid_rows_, 0);
  if (!gids_) return {};
  Reading reading = *std::exchange(gids_, std::nullopt);
  std::vector<GidTable>& tables = reading.gid_tables;
  mend_first_name(reading.machine.nics, tables);
  // A table without its header may have been through grep, and one without its count may end in the middle of a port.
  for (GidTable& table : tables) {
    table.is_whole = stated_count ? stated_count == rows : has_header && &table != &tables.back();
  }
  if (stated_count != rows) {
    reading.gaps.push_back(stated_count ? fmt::format("it has {} of the {} GIDs that it counts", rows, *stated_count)
                                        : "its last line, n_gids_found, is missing, so there may be more GIDs");
  }
  return merger_.add(reading);
}

}  // namespace rw::tool::paste
