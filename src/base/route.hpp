#pragma once

#include <optional>
#include <string>

namespace rw {

/// The address from which the routing table would send to `host`. Nothing is sent. Empty if there is no route.
std::optional<std::string> own_address_toward(const std::string& host);

}  // namespace rw
