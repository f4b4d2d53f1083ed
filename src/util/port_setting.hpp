#pragma once

#include "util/settings.hpp"

namespace rw {

/// RANKWIRE_PORTS alone, because a rank with another setting that is wrong must still meet the rest to tell them.
inline PortRange read_port_range(const Environment& environment) {
  const Result<Settings> settings = read_settings(nullptr, [&](const char* name) {
    return name == std::string_view("RANKWIRE_PORTS") ? environment(name) : std::nullopt;
  });
  return settings.ok() ? settings->ports : PortRange();
}

}  // namespace rw
