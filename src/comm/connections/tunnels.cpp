#include "comm/connections/tunnels.hpp"

#include <sys/socket.h>

namespace rw::comm::connections {

void Tunnels::add(Socket one, Socket other, bool lasts) {
  const std::lock_guard lock(mutex_);
  tunnels_.push_back({{End{std::move(one)}, End{std::move(other)}}, lasts});
}

bool Tunnels::has_brief_ones() {
  const std::lock_guard lock(mutex_);
  return !std::ranges::all_of(tunnels_, &Tunnel::lasts);
}

void Tunnels::add_events(std::vector<pollfd>& events) {
  const std::lock_guard lock(mutex_);
  for (const Tunnel& tunnel : tunnels_) {
    for (std::size_t side = 0; side < 2; ++side) {
      const End& end = tunnel.ends[side];
      const int wanted =
          (end.has_ended || !end.unsent.empty() ? 0 : POLLIN) | (tunnel.ends[1 - side].unsent.empty() ? 0 : POLLOUT);
      if (wanted != 0) events.push_back({end.socket.fd(), static_cast<short>(wanted), 0});
    }
  }
}

void Tunnels::pump() {
  const std::lock_guard lock(mutex_);
  for (Tunnel& tunnel : tunnels_) {
    copy(tunnel.ends[0], tunnel.ends[1]);
    copy(tunnel.ends[1], tunnel.ends[0]);
  }
  tunnels_.remove_if([](const Tunnel& tunnel) { return std::ranges::all_of(tunnel.ends, &End::has_ended); });
}

void Tunnels::copy(End& from, const End& to) {
  if (from.unsent.empty() && !from.has_ended) {
    std::array<char, 16 << 10> bytes;
    const ssize_t received = ::recv(from.socket.fd(), bytes.data(), bytes.size(), 0);
    from.has_ended = received == 0 || (received < 0 && !would_block());
    if (from.has_ended) ::shutdown(to.socket.fd(), SHUT_WR);
    if (received > 0) from.unsent.assign(bytes.data(), received);
  }
  if (from.unsent.empty()) return;
  const ssize_t sent = ::send(to.socket.fd(), from.unsent.data(), from.unsent.size(), MSG_NOSIGNAL);
  if (sent >= 0 || !would_block()) from.unsent.erase(0, sent >= 0 ? sent : from.unsent.size());
}

}  // namespace rw::comm::connections
