#include "transport/tcp_stream.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <system_error>

namespace rw::transport {

/// BBR paces by a rate that it estimates from long flows. On a collective's short bursts the estimate collapsed on some
/// stream or other, and a ring of four with two rails ran at a third of its speed. Any other choice is left alone.
TcpStream::TcpStream(Socket socket) : socket_(std::move(socket)) {
  std::array<char, 16> current{};
  socklen_t length = current.size() - 1;
  ::getsockopt(socket_.fd(), IPPROTO_TCP, TCP_CONGESTION, current.data(), &length);
  if (!std::string_view(current.data()).starts_with("bbr")) return;
  for (const std::string_view other : {"cubic", "reno"}) {  // only Reno is always allowed
    if (::setsockopt(socket_.fd(), IPPROTO_TCP, TCP_CONGESTION, other.data(), other.size()) == 0) return;
  }
}

std::size_t TcpStream::write(std::span<const iovec> parts) {
  msghdr message{};
  message.msg_iov = const_cast<iovec*>(parts.data());
  message.msg_iovlen = parts.size();
  const ssize_t written = ::sendmsg(socket_.fd(), &message, MSG_NOSIGNAL);
  if (written >= 0) return written;
  if (would_block() || errno == ENOBUFS || errno == ENOMEM) return 0;
  std::size_t all = 0;
  for (const iovec& part : parts) all += part.iov_len;
  return all;
}

/// A large read goes straight to where it belongs, and whatever follows into the read-ahead buffer.
std::size_t TcpStream::read(std::span<std::byte> to) {
  if (!unread_.empty() || !why_closed_.empty()) return take_read_ahead(to);
  const std::size_t direct = to.size() < kReadAheadBytes / 4 ? 0 : to.size();
  std::array<iovec, 2> parts = {{{to.data(), direct}, {read_ahead_.data(), read_ahead_.size()}}};
  const ssize_t received = direct == 0 ? ::recv(socket_.fd(), read_ahead_.data(), read_ahead_.size(), 0)
                                       : ::readv(socket_.fd(), parts.data(), parts.size());
  if (received <= 0) {
    if (received == 0 || !would_block())
      why_closed_ = received == 0 ? "the peer hung up" : std::generic_category().message(errno);
    return 0;
  }
  const std::size_t in_place = std::min<std::size_t>(received, direct);
  unread_ = std::span(read_ahead_).first(received - in_place);
  return direct == 0 ? take_read_ahead(to) : in_place;
}

std::size_t TcpStream::take_read_ahead(std::span<std::byte> to) {
  const std::size_t bytes = std::min(to.size(), unread_.size());
  if (bytes != 0) std::memcpy(to.data(), unread_.data(), bytes);
  unread_ = unread_.subspan(bytes);
  return bytes;
}

int TcpStream::unacknowledged_bytes() const {
  int bytes = 0;
  return ::ioctl(socket_.fd(), SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

/// Closing a socket that has unread input resets it, and a reset discards what the peer has not acknowledged.
bool TcpStream::drain() {
  return unacknowledged_bytes() == 0 || wait_for(socket_.fd(), POLLRDHUP, Deadline::after({}));
}

bool TcpStream::watch(Interest interest, std::vector<pollfd>& events) {
  const int wanted = (interest.read && why_closed_.empty() ? POLLIN : 0) | (interest.write ? POLLOUT : 0);
  if (wanted != 0) events.push_back({socket_.fd(), static_cast<short>(wanted), 0});
  return !interest.read || unread_.empty();
}

bool TcpStream::is_cut(Duration silence) const {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (unacknowledged_bytes() == 0 || ::getsockopt(socket_.fd(), IPPROTO_TCP, TCP_INFO, &info, &length) != 0 ||
      wait_for(socket_.fd(), POLLRDHUP, Deadline::after({}))) {
    return false;
  }
  // A peer with a full buffer is probed ever more rarely, and each answer resets the count. Linux 5.4 added the window.
  const bool peer_is_full =
      length >= offsetof(tcp_info, tcpi_snd_wnd) + sizeof info.tcpi_snd_wnd && info.tcpi_snd_wnd == 0;
  const bool has_asked_again = peer_is_full ? info.tcpi_probes >= 2 : info.tcpi_retransmits + info.tcpi_probes >= 1;
  return has_asked_again && std::chrono::milliseconds(info.tcpi_last_ack_recv) >= silence;
}

}  // namespace rw::transport
