#include "rankwire/snapshot/snapshot.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "rankwire/files/text.hpp"
#include "rankwire/model/json_archive.hpp"

namespace rw::tool::snapshot {
namespace {

// Not the ordered kind, which takes quadratic time to read many keys.
using Json = nlohmann::json;

constexpr int kMaxJsonDepth = 64;
constexpr std::size_t kMaxText = 4096;
constexpr std::size_t kMaxList = std::size_t{kMaxGpus + kMaxNics} * (kMaxGpus + kMaxNics) / 2;
constexpr std::size_t kMaxAddresses = 4096;
constexpr std::size_t kMaxGids = 256;

struct SnapshotFormat : JsonFormat {
  using Json = snapshot::Json;

  static constexpr bool kEmptyTextIsNull = true;
  static constexpr bool kOmitsNull = true;
  static constexpr bool kUnlimitedIsMinusOne = false;

  template <class T>
  static bool allows(const Json& json) {
    if constexpr (std::is_same_v<T, std::string>) {
      return json.get_ref<const std::string&>().size() <= kMaxText;
    } else if constexpr (std::is_floating_point_v<T>) {
      return json.is_number() && json.get<double>() >= 0 && json.get<double>() <= 1e9;
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return json.is_number_unsigned() && std::in_range<T>(json.get<std::uint64_t>());
    } else if constexpr (Scalar<T> || requires { typename T::value_type; }) {
      return !json.is_array() || json.size() <= kMaxList;
    } else {
      return json.is_object();
    }
  }

  template <class T>
  static void check(const Json& json) {
    if (!allows<T>(json)) throw std::invalid_argument("no machine has such a value");
  }
};

struct StoredPath {
  int a = 0;
  int b = 0;
  topology::DevicePath path = {};

  void fields(auto& field) { path.fields(field("a", a)("b", b)); }
};

struct StoredSnapshot {
  Snapshot snapshot;
  std::vector<StoredPath> paths = {};

  void fields(auto& field) {
    snapshot.fields(field);
    field("paths", paths);
  }
};

/// Gives the path of the first value that is wrong, if any is.
std::string read_into(const Json& json, auto& value) {
  std::string path;
  try {
    from_json<SnapshotFormat>(json, value, path);
  } catch (const std::exception&) {
    return path.empty() ? "/" : path;
  }
  return "";
}

struct Found {
  std::string_view text;
  bool is_too_intricate = false;  ///< A file of brackets would take a hundred times its size in memory.
};

Found scan_for_snapshot(std::string_view text) {
  std::size_t first = text.find(fmt::format("\"{}\"", kSnapshotFormat));
  if (first == std::string_view::npos || text.find("\"format\"") > first) return {text.substr(0, 0)};
  // Other objects come before "format" if a tool has sorted the keys.
  for (int depth = 1; depth > 0 && first > 0;) {
    const char c = text[--first];
    depth += c == '}' ? 1 : c == '{' ? -1 : 0;
  }
  Found found = {text.substr(first)};
  int objects = 0;
  int arrays = 0;
  std::size_t commas = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < found.text.size(); ++at) {
    const char c = found.text[at];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++at;
    if (in_string) continue;
    objects += c == '{' ? 1 : c == '}' ? -1 : 0;
    arrays += c == '[' ? 1 : c == ']' ? -1 : 0;
    if (objects + arrays > kMaxJsonDepth || (c == ',' && ++commas > 10 * kMaxList)) found.is_too_intricate = true;
    if (c == '}' && objects == 0) found.text = found.text.substr(0, at + 1);
  }
  return found;
}

Result<Json> parse(const std::string& file, std::string_view text) {
  const auto [body, is_too_intricate] = scan_for_snapshot(text);
  const std::size_t first = body.data() - text.data();
  if (is_too_intricate) return invalid_argument("{}: the snapshot is deeper or longer than any machine's", file);
  try {
    return Json::parse(body.begin(), body.end());
  } catch (const Json::parse_error& error) {
    const int line = 1 + static_cast<int>(std::ranges::count(text.substr(0, first + error.byte - 1), '\n'));
    return bad_input({file, line}, "the snapshot {}", error.byte > body.size() ? "breaks off" : "is not valid JSON");
  } catch (const Json::out_of_range&) {
    return invalid_argument("{}: the snapshot has a number that is too large", file);
  }
}

/// The bits of an IP address, or 0 if it is none.
int bits_of(const std::string& ip) {
  in6_addr bytes{};
  return ::inet_pton(AF_INET, ip.c_str(), &bytes) == 1 ? 32 : ::inet_pton(AF_INET6, ip.c_str(), &bytes) == 1 ? 128 : 0;
}

/// What the rules and the planner take for granted. Empty if all of it holds.
std::string fault_of(const Snapshot& snapshot) {
  const topology::Machine& machine = snapshot.machine;
  for (const int gpu : snapshot.visible.gpus.value_or(std::vector<int>())) {
    if (gpu >= std::ssize(machine.gpus) || snapshot.visible.gpus->size() > kMaxGpus) return "/visible/gpus";
  }
  const std::vector<int>& numbers = snapshot.origin.gpu_numbers;
  if (!numbers.empty() && (numbers.size() != machine.gpus.size() || numbers.back() >= kMaxGpus ||
                           std::ranges::adjacent_find(numbers, std::greater_equal()) != numbers.end())) {
    return "/gpu_numbers";
  }
  // A UUID ends up in commands that people copy.
  const auto has_odd_uuid = [](const topology::MachineGpu& gpu) {
    return !gpu.uuid.empty() && !files::is_device_name(gpu.uuid);
  };
  if (std::ranges::any_of(machine.gpus, has_odd_uuid)) return "/gpus";
  if (std::ranges::count(machine.nics, "", &topology::MachineNic::name) > 0) return "/nics";
  for (const topology::net::GidTable& table : snapshot.gid_tables) {
    if (snapshot.gid_tables.size() > kMaxNics || table.slots.size() > kMaxGids) return "/gid_tables";
  }
  std::size_t addresses = 0;
  for (const topology::net::NetworkInterface& interface : snapshot.machine.network.interfaces) {
    for (const topology::net::InterfaceAddress& address : interface.addresses) {
      if (bits_of(address.ip) < std::max(address.prefix_length, 1) || ++addresses > kMaxAddresses) return "/interfaces";
    }
  }
  for (const topology::net::RdmaPort& port : snapshot.machine.network.rdma_ports) {
    const auto is_address = [](const topology::net::Gid& gid) { return bits_of(gid.address) != 0; };
    const bool is_large = snapshot.machine.network.rdma_ports.size() > kMaxNics || port.gids.size() > kMaxGids;
    if (is_large || !std::ranges::all_of(port.gids, is_address)) return "/rdma_ports";
  }
  return "";
}

}  // namespace

std::string write_snapshot(Snapshot snapshot) {
  StoredSnapshot stored = {std::move(snapshot)};
  const topology::Machine& machine = stored.snapshot.machine;
  for (int b = 0; b < machine.nic_device(static_cast<int>(machine.nics.size())); ++b) {
    for (int a = 0; a < b; ++a) {
      const topology::DevicePath path = machine.path(a, b);
      if (path.pcie || path.nvlink || path.peer_access || path.xgmi) stored.paths.push_back({a, b, path});
    }
  }
  const std::string body = to_json<SnapshotFormat>(stored).dump(1, ' ', false, Json::error_handler_t::replace);
  // These come first, so that even a truncated snapshot is recognised.
  return fmt::format("{{\n \"format\": \"{}\",\n \"schema\": {},{}\n", kSnapshotFormat, kSnapshotVersion,
                     body.substr(1));
}

std::string_view find_snapshot(std::string_view text) { return scan_for_snapshot(text).text; }

Result<Snapshot> read_snapshot(const std::string& file, std::string_view text) {
  RW_ASSIGN(const Json json, parse(file, text));
  int version = 0;
  if (json.contains("schema")) read_into(json["schema"], version);
  if (version == 0) return invalid_argument("{}: the snapshot has no version in \"schema\"", file);
  if (version > kSnapshotVersion) {
    return invalid_argument("{} is a snapshot of version {}, and this program reads up to version {}; use a newer one",
                            file, version, kSnapshotVersion);
  }
  StoredSnapshot stored;
  std::string fault = read_into(json, stored);
  auto& [snapshot, paths] = stored;
  topology::Machine& machine = snapshot.machine;
  RW_TRY(check_size({file, 1}, machine.gpus.size(), machine.nics.size()));
  if (fault.empty()) fault = fault_of(snapshot);
  for (std::size_t i = 0; i < paths.size() && fault.empty(); ++i) {
    const auto& [a, b, path] = paths[i];
    if (a < b && b < machine.nic_device(static_cast<int>(machine.nics.size()))) {
      machine.set_path(a, b, path);
    } else {
      fault = fmt::format("/paths/{}", i);
    }
  }
  if (!fault.empty()) return invalid_argument("{}: the snapshot's {} is not valid", file, fault);
  return std::move(snapshot);
}

}  // namespace rw::tool::snapshot
