#include "bootstrap/connection.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

namespace rw::bootstrap {

Connection::Frame Connection::frame(std::string_view message) {
  return std::make_shared<const std::string>(encode(static_cast<std::uint32_t>(message.size())).append(message));
}

void Connection::send_frame(Frame frame) {
  outgoing_.push_back(std::move(frame));
  flush();
}

bool Connection::flush() {
  while (!outgoing_.empty()) {
    const std::string_view rest = std::string_view(*outgoing_.front()).substr(sent_of_first_);
    const ssize_t written = ::send(socket_.fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (written < 0 && would_block()) return false;
    // A peer that has gone may have left us messages, so only reading closes the connection.
    sent_of_first_ += written < 0 ? rest.size() : written;
    if (sent_of_first_ < outgoing_.front()->size()) continue;
    outgoing_.pop_front();
    sent_of_first_ = 0;
  }
  return true;
}

bool Connection::flush(Deadline deadline) {
  while (!flush()) {
    if (!wait_for(socket_.fd(), POLLOUT, deadline)) return false;
  }
  return true;
}

bool Connection::is_congested() const {
  int queued = 0;
  int room = 0;
  socklen_t length = sizeof room;
  ::ioctl(socket_.fd(), SIOCOUTQ, &queued);
  ::getsockopt(socket_.fd(), SOL_SOCKET, SO_SNDBUF, &room, &length);
  return !outgoing_.empty() || queued > room / 4;
}

pollfd Connection::event() const {
  return {closed_ ? -1 : socket_.fd(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

std::optional<std::string> Connection::receive_bytes() {
  std::uint32_t length = 0;
  if (!read_up_to(sizeof length)) return std::nullopt;
  std::memcpy(&length, incoming_.data(), sizeof length);
  closed_ = closed_ || length > max_bytes_;
  if (!read_up_to(sizeof length + length)) return std::nullopt;
  return std::move(std::exchange(incoming_, {}).erase(0, sizeof length));
}

bool Connection::read_up_to(std::size_t bytes) {
  constexpr std::size_t kMaxAtOnce = 1 << 20;
  while (!closed_ && incoming_.size() < bytes) {
    const std::size_t had = incoming_.size();
    incoming_.resize(std::min(bytes, had + kMaxAtOnce));
    const ssize_t received = ::recv(socket_.fd(), incoming_.data() + had, incoming_.size() - had, 0);
    const bool later = received < 0 && would_block();
    incoming_.resize(had + std::max<ssize_t>(received, 0));
    if (later) return false;
    closed_ = received <= 0;
    closed_in_order_ = received == 0;
  }
  return !closed_;
}

}  // namespace rw::bootstrap
