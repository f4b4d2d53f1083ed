
#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <memory>

#include "util/socket.hpp"

namespace rw {
namespace {

struct RawIp {
  unsigned char family = AF_UNSPEC;
  std::array<unsigned char, 16> bytes{};
};

RawIp parse_ip(const std::string& ip) {
  const std::string without_scope = ip.substr(0, ip.find('%'));
  RawIp raw;
  for (const unsigned char family : {AF_INET, AF_INET6}) {
    if (::inet_pton(family, without_scope.c_str(), raw.bytes.data()) == 1) raw.family = family;
  }
  return raw;
}

struct KernelRoute {
  bool has_gateway = false;
  unsigned interface = 0;
};

/// `source` may be empty.
std::optional<KernelRoute> ask_for_route(const std::string& ip, const std::string& source) {
  struct {
    nlmsghdr header;
    rtmsg route;
    std::array<unsigned char, 2 * RTA_LENGTH(16)> fields;
  } request{};
  const RawIp to = parse_ip(ip);
  const RawIp from = parse_ip(source);
  const unsigned char bytes = to.family == AF_INET ? 4 : 16;
  std::size_t used = 0;
  const auto add = [&](unsigned short type, const RawIp& address) {
    const rtattr field = {static_cast<unsigned short>(RTA_LENGTH(bytes)), type};
    std::memcpy(&request.fields[used], &field, sizeof field);
    std::memcpy(&request.fields[used + sizeof field], address.bytes.data(), bytes);
    used += field.rta_len;
    return static_cast<unsigned char>(8 * bytes);
  };
  request.route.rtm_family = to.family;
  request.route.rtm_dst_len = add(RTA_DST, to);
  if (from.family == to.family) request.route.rtm_src_len = add(RTA_SRC, from);
  request.header = {static_cast<std::uint32_t>(NLMSG_LENGTH(sizeof(rtmsg)) + used), RTM_GETROUTE, NLM_F_REQUEST, 1, 0};

  // The kernel answers while we send, so this never has to wait.
  const Fd kernel(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  std::array<nlmsghdr, 256> answer{};
  if (to.family == AF_UNSPEC || ::send(kernel.get(), &request, request.header.nlmsg_len, 0) < 0 ||
      ::recv(kernel.get(), answer.data(), sizeof answer, 0) <= 0 || answer[0].nlmsg_type != RTM_NEWROUTE) {
    return std::nullopt;
  }
  KernelRoute route;
  int left = RTM_PAYLOAD(answer.data());
  for (rtattr* field = RTM_RTA(NLMSG_DATA(answer.data())); RTA_OK(field, left); field = RTA_NEXT(field, left)) {
    route.has_gateway |=
        field->rta_type == RTA_GATEWAY || field->rta_type == RTA_VIA || field->rta_type == RTA_MULTIPATH;
    if (field->rta_type == RTA_OIF) std::memcpy(&route.interface, RTA_DATA(field), sizeof route.interface);
  }
  return route;
}

}  // namespace

bool is_private(const std::string& ip) {
  const auto [family, bytes] = parse_ip(ip);
  const unsigned start = bytes[0] << 8 | bytes[1];
  const auto lies_in = [&](unsigned network, int bits) { return start >> (16 - bits) == network >> (16 - bits); };
  if (family == AF_INET6) return ip == "::1" || lies_in(0xfc00, 7) || lies_in(0xfe80, 10);
  return family == AF_INET &&
         (lies_in(127 << 8, 8) || lies_in(10 << 8, 8) || lies_in(172 << 8 | 16, 12) || lies_in(192 << 8 | 168, 16) ||
          lies_in(100 << 8 | 64, 10) || lies_in(169 << 8 | 254, 16));
}

bool is_on_link(const std::string& ip) {
  const std::optional<KernelRoute> route = ask_for_route(ip, "");
  return route && !route->has_gateway;
}

std::string interface_toward(const std::string& ip, const std::string& source) {
  const std::optional<KernelRoute> route = ask_for_route(ip, source);
  std::array<char, IF_NAMESIZE> name{};
  return route && ::if_indextoname(route->interface, name.data()) != nullptr ? name.data() : "";
}

std::optional<std::string> own_address_toward(const std::string& host) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(host.c_str(), "9", &hints, &found) != 0) return std::nullopt;
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(found, ::freeaddrinfo);

  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Fd probe(::socket(each->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (probe && ::connect(probe.get(), each->ai_addr, each->ai_addrlen) == 0) {
      return Socket(std::move(probe)).local_address().host;
    }
  }
  return std::nullopt;
}

}  // namespace rw
