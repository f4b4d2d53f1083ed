// RANKWIRE_LOG: one line on standard error for each record.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rw {

enum class LogLevel : std::uint8_t { kOff, kWarn, kInfo, kDebug };
inline constexpr std::array kLogLevelNames = {"off", "warn", "info", "debug"};

struct Log {
  LogLevel most = LogLevel::kOff;

  bool shows(LogLevel level) const { return level <= most; }

  /// A record that nobody reads is dropped, so that a full pipe cannot hang the job.
  void write(LogLevel level, std::string_view text) const;
};

}  // namespace rw
