#include <algorithm>
#include <map>

#include "rankwire/snapshot/snapshot.hpp"

namespace rw::tool::snapshot {
namespace {

/// One subject's facts, as text.
struct Facts {
  std::vector<std::pair<const char*, std::string>> values;

  void wire_only(const auto&... /*values*/) {}

  template <class T>
  Facts& operator()(const char* key, T&& value) {
    values.emplace_back(key, shown(value));
    return *this;
  }

  static std::string shown(std::string& text) { return text; }
  static std::string shown(topology::net::InterfaceAddress& address) {
    return fmt::format("{}/{}", address.ip, address.prefix_length);
  }
  static std::string shown(topology::net::Gid& gid) { return gid.address; }
  static std::string shown(topology::gpus::MigInstance& instance) { return instance.name; }
  static std::string shown(topology::net::GidSlot& slot) {
    return fmt::format("{}={}{}", slot.index, slot.address, !slot.is_roce_v2 ? "" : *slot.is_roce_v2 ? " v2" : " v1");
  }

  template <class T>
  static std::string shown(std::optional<T>& value) {
    return value ? shown(*value) : "";
  }

  template <class T>
  static std::string shown(std::vector<T>& items) {
    std::string text;
    for (T& item : items) text += (text.empty() ? "" : ", ") + shown(item);
    return items.empty() ? "none" : text;
  }

  template <class T>
  static std::string shown(T& value) {
    if constexpr (std::is_enum_v<T>) {
      return name_of(value);
    } else {
      return fmt::format("{}", value);
    }
  }
};

std::string label_of(const topology::Machine& machine, int device) {
  const int nic = device - machine.nic_device(0);
  return nic < 0 ? fmt::format("GPU {}", device) : "NIC " + machine.nics[nic].name;
}

class Comparison {
 public:
  std::vector<Difference> differences;

  void add(const std::string& subject, const Facts& first, const Facts& second) {
    for (std::size_t i = 0; i < first.values.size(); ++i) {
      const auto& [key, value] = first.values[i];
      if (value != second.values[i].second) differences.push_back({subject, key, value, second.values[i].second});
    }
  }

  template <class T>
  void add_item(const std::string& subject, T first, T second) {
    Facts of_first;
    Facts of_second;
    first.fields(of_first);
    second.fields(of_second);
    add(subject, of_first, of_second);
  }

  /// `name` takes an item and its place. Gives the places of the items that both lists have.
  template <class T>
  std::vector<std::pair<int, int>> add_list(const std::vector<T>& first, const std::vector<T>& second, auto name) {
    std::map<std::string, int> unmatched;
    for (int i = 0; i < std::ssize(second); ++i) unmatched.emplace(name(second[i], i), i);
    std::vector<std::pair<int, int>> shared;
    for (int i = 0; i < std::ssize(first); ++i) {
      const std::string subject = name(first[i], i);
      if (const auto match = unmatched.extract(subject)) {
        add_item(subject, first[i], second[match.mapped()]);
        shared.emplace_back(i, match.mapped());
      } else {
        differences.push_back({subject, "listed", "true", "false"});
      }
    }
    for (const auto& [subject, place] : unmatched) differences.push_back({subject, "listed", "false", "true"});
    return shared;
  }
};

/// Redacting draws LIDs and the host parts of IPv6 addresses at random, so those would always differ. Under two
/// random keys, so would every address.
void forget_random_facts(Snapshot& snapshot, bool keys_differ) {
  const auto forget = [&](std::string& ip) {
    if (ip.find(':') != std::string::npos) {
      ip = ip.starts_with("fe80:") ? "link-local" : "IPv6";
    } else if (keys_differ) {
      ip = "IPv4";
    }
  };
  for (topology::net::NetworkInterface& interface : snapshot.machine.network.interfaces) {
    for (topology::net::InterfaceAddress& address : interface.addresses) forget(address.ip);
  }
  for (topology::net::RdmaPort& port : snapshot.machine.network.rdma_ports) {
    port.lid = 0;
    for (topology::net::Gid& gid : port.gids) forget(gid.address);
  }
  for (topology::net::GidTable& table : snapshot.gid_tables) {
    for (topology::net::GidSlot& slot : table.slots) forget(slot.address);
  }
}

Facts host_facts(topology::Machine& machine) {
  Facts facts;
  facts("host", machine.host)("driver", machine.driver)("driver_version", machine.driver_version);
  return facts("lists_every_gpu", machine.lists_every_gpu);
}

}  // namespace

std::vector<Difference> compare(Snapshot first, Snapshot second) {
  if (first.is_redacted || second.is_redacted) {
    const bool keys_differ = first.redaction_batch != second.redaction_batch;
    forget_random_facts(first, keys_differ);
    forget_random_facts(second, keys_differ);
  }
  topology::Machine& a = first.machine;
  topology::Machine& b = second.machine;
  Comparison all;
  all.add("machine", host_facts(a), host_facts(b));
  all.add_list(a.numa_nodes, b.numa_nodes, [](const auto& node, int) { return fmt::format("NUMA node {}", node.id); });
  auto devices = all.add_list(a.gpus, b.gpus, [](const auto&, int index) { return fmt::format("GPU {}", index); });
  for (const auto& [in_a, in_b] : all.add_list(a.nics, b.nics, [](const auto&nic, int) { return "NIC " + nic.name; })) {
    devices.emplace_back(a.nic_device(in_a), b.nic_device(in_b));
  }
  for (auto from = devices.begin(); from != devices.end(); ++from) {
    for (auto to = from + 1; to != devices.end(); ++to) {
      all.add_item(label_of(a, from->first) + " to " + label_of(a, to->first), a.path(from->first, to->first),
                   b.path(from->second, to->second));
    }
  }
  all.add_list(first.machine.network.interfaces, second.machine.network.interfaces,
               [](const auto& interface, int) { return "interface " + interface.name; });
  all.add_list(first.machine.network.rdma_ports, second.machine.network.rdma_ports,
               [](const auto& port, int) { return "RDMA port " + topology::net::name_of(port); });
  all.add_list(first.gid_tables, second.gid_tables, [](const auto& table, int) { return "GIDs of " + table.nic; });
  return all.differences;
}

}  // namespace rw::tool::snapshot
