#include "topology/net/addressing.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netdb.h>

#include <algorithm>
#include <memory>

#include "util/fd.hpp"
#include "util/text.hpp"

namespace rw::topology::net {
namespace {

std::vector<std::string> listed_in_hosts(const system::SystemRoot& root, const std::string& name) {
  std::string table = root.text("/etc/hosts");
  std::ranges::replace(table, '\t', ' ');
  std::vector<std::string> ips;
  for (const std::string_view line : split(table, '\n')) {
    const std::vector<std::string_view> words = split(line.substr(0, line.find('#')), ' ');
    if (words.size() > 1 && std::find(words.begin() + 1, words.end(), name) != words.end()) ips.emplace_back(words[0]);
  }
  return ips;
}

/// Connecting a datagram socket only consults the routing table.
std::string source_towards(const std::string& ip) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(ip.c_str(), "9", &hints, &found) != 0) return "";
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  const Fd socket(::socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage storage{};
  auto* const source = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  char text[NI_MAXHOST] = {};
  const bool known = ::connect(socket.get(), found->ai_addr, found->ai_addrlen) == 0 &&
                     ::getsockname(socket.get(), source, &length) == 0 &&
                     ::getnameinfo(source, length, text, sizeof text, nullptr, 0, NI_NUMERICHOST) == 0;
  return known ? text : "";
}

/// It may be set for all interfaces, or on just those that need it.
std::optional<bool> read_strict_arp(const system::SystemRoot& root, const NetworkFacts& network) {
  const auto is_strict = [&](const std::string& name) {
    const std::string path = "/proc/sys/net/ipv4/conf/" + name;
    return root.number(path + "/arp_ignore") > 0U || root.number(path + "/arp_filter") > 0U;
  };
  if (!root.exists("/proc/sys/net/ipv4/conf/all/arp_ignore")) return std::nullopt;
  return is_strict("all") || std::ranges::any_of(network.interfaces, is_strict, &NetworkInterface::name);
}

}  // namespace

Addressing read_addressing(const system::SystemRoot& root, const std::string& host_name, const NetworkFacts& network,
                           const std::string& master) {
  Addressing addressing = {listed_in_hosts(root, host_name), "", read_strict_arp(root, network)};
  if (root.is_live() && !master.empty()) {
    const std::vector<std::string> ips = listed_in_hosts(root, master);
    addressing.source_ip = source_towards(ips.empty() ? master : ips.front());
  }
  return addressing;
}

std::string ipv4_subnet(const InterfaceAddress& address) {
  in_addr raw{};
  const int length = address.prefix_length;
  if (length < 1 || length > 31 || ::inet_pton(AF_INET, address.ip.c_str(), &raw) != 1) return "";
  raw.s_addr &= htonl(~0U << (32 - length));
  char text[INET_ADDRSTRLEN] = {};
  return fmt::format("{}/{}", ::inet_ntop(AF_INET, &raw, text, sizeof text), length);
}

}  // namespace rw::topology::net
