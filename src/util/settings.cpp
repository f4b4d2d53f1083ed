#include "util/settings.hpp"

#include <fmt/ranges.h>

#include <cstring>

#include "util/nccl_conf.hpp"
#include "util/text.hpp"

namespace rw {
namespace {

/// What a valid value looks like, if the one given is not.
using Complaint = std::optional<std::string>;

struct Setting {
  const char* variable;
  const char* field;
  std::string (*from_options)(const rw_options&);
  Complaint (*parse)(std::string_view, Settings&);
  std::string (*show_if_agreed)(const Settings&);
  NameList Settings::*list = nullptr;
  const char* nccl_variable = nullptr;  ///< Read if ours is not set.
};

template <auto Field>
std::string text_field(const rw_options& options) {
  return options.*Field != nullptr ? options.*Field : "";
}

template <auto Member, const auto& Names>
Complaint parse_choice(std::string_view text, Settings& settings) {
  const auto found = std::find(Names.begin(), Names.end(), text);
  if (found == Names.end()) return fmt::format("one of {}", fmt::join(Names, ", "));
  settings.*Member = static_cast<std::remove_reference_t<decltype(settings.*Member)>>(found - Names.begin());
  return {};
}

template <auto Field, auto Member, const auto& Names>
constexpr Setting choice(const char* variable, const char* field) {
  return {variable, field, text_field<Field>, parse_choice<Member, Names>,
          [](const Settings& settings) { return std::string(Names[static_cast<std::size_t>(settings.*Member)]); }};
}

template <auto Member>
Complaint parse_seconds(std::string_view text, Settings& settings) {
  const auto seconds = parse_number<double>(text);
  if (!seconds || !(*seconds > 0 && *seconds <= 1e9)) return "a number of seconds above 0 and at most 1e9";
  settings.*Member = from_seconds(*seconds);
  return {};
}

Complaint parse_master(std::string_view text, Settings& settings) {
  const std::size_t colon = text.rfind(':');
  const int port = colon == std::string_view::npos ? 0 : parse_number<int>(text.substr(colon + 1)).value_or(0);
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || port < 1 || port > 65535) return "host:port, with a port from 1 to 65535";
  settings.master = HostPort{std::string(host), port};
  return {};
}

Complaint parse_ports(std::string_view text, Settings& settings) {
  const std::size_t dash = text.find('-');
  const int first = parse_number<int>(text.substr(0, dash)).value_or(0);
  const int last = dash == std::string_view::npos ? 0 : parse_number<int>(text.substr(dash + 1)).value_or(0);
  if (first < 1 || last < first || last > 65535) return "FIRST-LAST, two ascending ports from 1 to 65535";
  settings.ports = {first, last};
  return {};
}

std::string no_field(const rw_options& /*options*/) { return ""; }

/// A value that is in no environment is hard to find, so its file is named.
std::string source_of(const char* variable, const std::string& value) {
  const std::optional<NcclConfEntry> entry = find_in_nccl_conf(variable);
  return entry && entry->value == value ? fmt::format("{} (in {})", variable, entry->file) : variable;
}

Complaint parse_device(std::string_view text, Settings& settings) {
  constexpr std::string_view kPrefix = "cuda:";
  if (text.starts_with(kPrefix)) {
    settings.device = {DeviceKind::kCuda, parse_number<int>(text.substr(kPrefix.size()))};
    if (settings.device.ordinal.value_or(-1) >= 0) return {};
  } else if (const auto found = std::find(kDeviceNames.begin(), kDeviceNames.end(), text);
             found != kDeviceNames.end()) {
    settings.device.kind = static_cast<DeviceKind>(found - kDeviceNames.begin());
    return {};
  }
  return "one of auto, cpu, cuda, or cuda:N with a GPU's number";
}

/// The ranks agree on when the GPUs are started, and not on which they are.
std::string show_device(const Settings& settings) {
  return kDeviceNames[static_cast<std::size_t>(settings.device.kind)];
}

template <auto Member>
Complaint parse_text(std::string_view text, Settings& settings) {
  settings.*Member = text;
  return {};
}

template <auto Field, auto Member>
constexpr Setting name_list(const char* variable, const char* field, const char* nccl_variable) {
  const auto parse = [](std::string_view text, Settings& settings) {
    (settings.*Member).text = text;
    return Complaint();
  };
  return {variable, field, text_field<Field>, parse, nullptr, Member, nccl_variable};
}

/// As NCCL reads its numbers: in C's notation, with -1 for none.
template <auto Member, int kMax>
constexpr Setting fabric_number(const char* variable) {
  const auto parse = [](std::string_view text, Settings& settings) -> Complaint {
    const std::string digits(trim(text));
    char* end = nullptr;
    const long number = std::strtol(digits.c_str(), &end, 0);
    if (*end != '\0' || number < -1 || number > kMax) return fmt::format("a number from 0 to {}", kMax);
    if (number >= 0) settings.fabric.*Member = static_cast<int>(number);
    return {};
  };
  return {variable, "", no_field, parse, nullptr};
}

template <auto Field>
std::string seconds_field(const rw_options& options) {
  return options.*Field != 0 ? fmt::format("{}", options.*Field) : "";
}

constexpr std::array kSettings = {
    choice<&rw_options::transport, &Settings::transport, kTransportNames>("RANKWIRE_TRANSPORT", "transport"),
    choice<&rw_options::fallback, &Settings::fallback, kFallbackNames>("RANKWIRE_FALLBACK", "fallback"),
    choice<&rw_options::reduction, &Settings::reduction, kReductionNames>("RANKWIRE_REDUCTION", "reduction"),
    choice<&rw_options::schedule, &Settings::schedule, kAlgorithmNames>("RANKWIRE_SCHEDULE", "schedule"),
    Setting{"RANKWIRE_TIMEOUT", "timeout", seconds_field<&rw_options::timeout>, parse_seconds<&Settings::timeout>,
            nullptr},
    Setting{"RANKWIRE_LATE", "late", text_field<&rw_options::late>, parse_choice<&Settings::late, kLateNames>, nullptr},
    Setting{"RANKWIRE_LOG", "log", text_field<&rw_options::log>, parse_choice<&Settings::log, kLogLevelNames>, nullptr},
    Setting{"RANKWIRE_WARN_AFTER", "warn_after", seconds_field<&rw_options::warn_after>,
            parse_seconds<&Settings::warn_after>, nullptr},
    Setting{"RANKWIRE_MASTER", "master", text_field<&rw_options::master>, parse_master, nullptr},
    Setting{"RANKWIRE_JOB_ID", "job_id", text_field<&rw_options::job_id>, parse_text<&Settings::job_id>, nullptr},
    name_list<&rw_options::interfaces, &Settings::interfaces>("RANKWIRE_INTERFACES", "interfaces",
                                                              "NCCL_SOCKET_IFNAME"),
    name_list<&rw_options::adapters, &Settings::adapters>("RANKWIRE_ADAPTERS", "adapters", "NCCL_IB_HCA"),
    Setting{"RANKWIRE_SECRET_FILE", "secret_file", text_field<&rw_options::secret_file>,
            parse_text<&Settings::secret_file>, nullptr},
    Setting{"RANKWIRE_DEVICE", "device", text_field<&rw_options::device>, parse_device, show_device},
    Setting{"RANKWIRE_PORTS", "", no_field, parse_ports, nullptr},
    fabric_number<&FabricSettings::traffic_class, 255>("NCCL_IB_TC"),
    fabric_number<&FabricSettings::service_level, 15>("NCCL_IB_SL"),
    fabric_number<&FabricSettings::partition_index, 65535>("NCCL_IB_PKEY"),
};

}  // namespace

std::optional<std::string> process_environment(const char* name) {
  const char* const own = std::getenv(name);
  const std::string value = own != nullptr ? own : find_in_nccl_conf(name).value_or(NcclConfEntry()).value;
  return value.empty() ? std::nullopt : std::optional(value);
}

Result<rw_options> current_options(const rw_options* options) {
  rw_options current{};
  if (options != nullptr) {
    // The first release ended here. A caller that left the size zero is taken to have that layout.
    constexpr std::size_t kFirstSize = offsetof(rw_options, store) + sizeof(rw_store);
    const std::size_t given = options->struct_size == 0 ? kFirstSize : options->struct_size;
    if (given < kFirstSize) {
      return invalid_argument(
          "rw_options.struct_size is {}; set it to sizeof(rw_options), or start from RW_OPTIONS_INIT", given);
    }
    std::memcpy(&current, options, std::min(given, sizeof current));
  }
  current.struct_size = sizeof current;
  return current;
}

Result<Settings> read_settings(const rw_options* options, const Environment& environment) {
  RW_ASSIGN(const rw_options given, current_options(options));
  Settings settings;
  settings.stream_hold = given.stream_hold;
  if (given.independent_sends != 0)
    settings.independent_sends =
        given.independent_sends == RW_UNLESS_SLOW ? IndependentSends::kUnlessSlow : IndependentSends::kAlways;
  // OpenMP's variable may be a list, and a bad value is for OpenMP to refuse.
  const std::string threads = environment("OMP_NUM_THREADS").value_or("");
  if (const auto outermost = parse_number<std::size_t>(trim(threads.substr(0, threads.find(',')))); outermost > 0U)
    settings.max_threads = *outermost;
  for (const Setting& setting : kSettings) {
    std::string source = fmt::format("rw_options.{}", setting.field);
    std::string value = setting.from_options(given);
    for (const char* variable : {setting.variable, setting.nccl_variable}) {
      if (!value.empty() || variable == nullptr) break;
      value = environment(variable).value_or("");
      if (!value.empty()) source = source_of(variable, value);
    }
    if (value.empty()) continue;
    if (setting.list != nullptr) (settings.*setting.list).source = source;
    if (const Complaint valid = setting.parse(value, settings)) {
      return invalid_argument("{} is '{}'; it must be {}", source, value, *valid);
    }
  }
  // Like NCCL's other variables, this yields to ours.
  const bool asks_for_rdma = settings.transport == Transport::kVerbs ||
                             (!settings.adapters.text.empty() && !settings.adapters.source.starts_with("NCCL_"));
  const std::string disabled = environment("NCCL_IB_DISABLE").value_or("");
  if (!asks_for_rdma && std::strtoll(disabled.c_str(), nullptr, 0) != 0)
    settings.adapters = {"", source_of("NCCL_IB_DISABLE", disabled), true};
  return settings;
}

std::vector<std::string> agreed_settings(const Settings& settings) {
  std::vector<std::string> lines;
  for (const Setting& setting : kSettings) {
    if (setting.show_if_agreed != nullptr) {
      lines.push_back(fmt::format("{}={}", setting.variable, setting.show_if_agreed(settings)));
    }
  }
  return lines;
}

}  // namespace rw
