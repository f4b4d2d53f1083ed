#pragma once

#include <rankwire/rankwire.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <cstdlib>
#include <functional>
#include "util/deadline.hpp"
#include "util/log.hpp"
#include "util/socket.hpp"
#include "util/status.hpp"

namespace rw {

/// Looks up an environment variable. Code takes one of these instead of calling getenv, so that tests supply their own.
using Environment = std::function<std::optional<std::string>(const char* name)>;

/// The process's environment, and for NCCL's variables then the files that NCCL reads. An empty value counts as unset.
std::optional<std::string> process_environment(const char* name);

enum class Transport : std::uint8_t { kAuto, kShm, kTcp, kVerbs, kNccl };
enum class Fallback : std::uint8_t { kAuto, kError };
enum class Reduction : std::uint8_t { kExact, kFastest };
enum class Algorithm : std::uint8_t { kAuto, kOneShot, kTwoShot, kTree, kChain };
enum class DeviceKind : std::uint8_t { kAuto, kCpu, kCuda };
enum class Late : std::uint8_t { kError, kWarn };

inline constexpr std::array kTransportNames = {"auto", "shm", "tcp", "verbs", "nccl"};
inline constexpr std::array kFallbackNames = {"auto", "error"};
inline constexpr std::array kReductionNames = {"exact", "fastest"};
inline constexpr std::array kAlgorithmNames = {"auto", "one-shot", "two-shot", "tree", "chain"};
inline constexpr std::array kDeviceNames = {"auto", "cpu", "cuda"};
inline constexpr std::array kLateNames = {"error", "warn"};

inline const char* name_of(Transport transport) { return kTransportNames.at(static_cast<std::size_t>(transport)); }

struct HostPort {
  std::string host;
  int port = 0;
};

/// A list of device names in NCCL's grammar.
struct NameList {
  std::string text;    ///< Empty if none is set.
  std::string source;  ///< The variable or option that gave it.
  bool allows_none = false;

  void fields(auto& archive) { archive(text, source, allows_none); }
};

struct DeviceSetting {
  DeviceKind kind = DeviceKind::kAuto;
  std::optional<int> ordinal;
};

/// What a site has set for NCCL's queue pairs, which ours follow.
struct FabricSettings {
  std::optional<int> traffic_class = {};
  std::optional<int> service_level = {};
  std::optional<int> partition_index = {};
};

enum class IndependentSends : std::uint8_t { kNo, kAlways, kUnlessSlow };

struct Settings {
  Transport transport = Transport::kAuto;
  Fallback fallback = Fallback::kAuto;
  Reduction reduction = Reduction::kExact;
  Algorithm schedule = Algorithm::kAuto;
  Duration timeout = std::chrono::seconds(120);
  Late late = Late::kError;
  LogLevel log = LogLevel::kOff;
  Duration warn_after = std::chrono::seconds(60);
  std::optional<HostPort> master;
  std::string job_id;
  NameList interfaces;
  NameList adapters;
  PortRange ports;
  std::string secret_file;
  DeviceSetting device;
  FabricSettings fabric;
  rw_stream_hold stream_hold = {};
  IndependentSends independent_sends = IndependentSends::kNo;
  std::size_t max_threads = SIZE_MAX;  ///< For large messages, the caller's included.

  // Only the drop-in sets these.
  /// The version of the NCCL to which the caller itself passes on what is above the limits, or 0 if it has none.
  std::optional<int> callers_nccl;
  bool orders_graphs = false;  ///< Against the communicator's other work.
};

/// Takes each setting from `options` (which may be null), else from the environment, else its default.
Result<Settings> read_settings(const rw_options* options, const Environment& environment);

/// "NAME=value" for each setting on which all ranks must agree.
std::vector<std::string> agreed_settings(const Settings& settings);

/// A caller's options in this version's layout: fields that the caller's older header lacks are zero.
Result<rw_options> current_options(const rw_options* options);

}  // namespace rw
