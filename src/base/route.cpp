#include "base/route.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <memory>

#include "base/socket.hpp"

namespace rw {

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
