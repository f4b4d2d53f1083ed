#pragma once

#include <optional>
#include <string>

namespace rw {

/// The address from which the routing table would send to `host`. Nothing is sent. Empty if there is no route.
std::optional<std::string> own_address_toward(const std::string& host);

/// Whether a numeric address is loopback, private, carrier-grade NAT, link-local or unique-local.
bool is_private(const std::string& ip);

/// Whether the routing table would send to a numeric address with no gateway. Nothing is sent.
bool is_on_link(const std::string& ip);

}  // namespace rw
