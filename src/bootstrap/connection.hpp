#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "util/archive.hpp"
#include "util/socket.hpp"

namespace rw::bootstrap {

/// Whole control messages over a socket, each behind its length. Only the calls that take a deadline wait. It never
/// reads past a message, so the socket can go on to another use.
class Connection {
 public:
  Connection() = default;
  explicit Connection(Socket socket) : socket_(std::move(socket)) {}

  /// Until the peer has shown that it belongs to the job, it can make us hold only a few kilobytes.
  void trust() { max_bytes_ = kMaxTrustedBytes; }

  template <class Message>
  void send(const Message& message) {
    send_bytes(encode(message));
  }
  void send_bytes(std::string_view message) { send_frame(frame(message)); }

  /// A message behind its length. Many connections can send one frame, and it is in memory once.
  using Frame = std::shared_ptr<const std::string>;
  static Frame frame(std::string_view message);
  void send_frame(Frame frame);

  /// Writes what earlier sends could not. True if nothing is left, or the peer has gone.
  bool flush();
  bool flush(Deadline deadline);

  /// Whether what the peer has yet to take fills a quarter of the socket.
  bool is_congested() const;

  /// Nothing if no whole message has arrived. A malformed one closes the connection.
  template <class Message>
  std::optional<Message> receive() {
    const std::optional<std::string> bytes = receive_bytes();
    std::optional<Message> message = bytes ? decode<Message>(*bytes) : std::nullopt;
    if (bytes && !message) closed_ = true;
    return message;
  }

  template <class Message>
  std::optional<Message> receive(Deadline deadline) {
    for (;;) {
      flush();
      if (auto message = receive<Message>()) return message;
      pollfd awaited = event();
      if (closed_ || !wait_for({&awaited, 1}, deadline)) return std::nullopt;
    }
  }

  /// True once the peer has gone and all that it sent has been received.
  bool is_closed() const { return closed_; }

  /// Whether it ended after all that the peer had sent. Anything on the way can reset a connection instead.
  bool is_closed_in_order() const { return closed_in_order_; }

  /// What to poll for. A closed or empty connection gives an entry that poll ignores.
  pollfd event() const;

  const Socket& socket() const { return socket_; }
  Socket release() { return std::move(socket_); }

 private:
  static constexpr std::uint32_t kMaxUntrustedBytes = 4096;
  static constexpr std::uint32_t kMaxTrustedBytes = 256 << 20;

  std::optional<std::string> receive_bytes();
  bool read_up_to(std::size_t bytes);

  Socket socket_;
  std::list<Frame> outgoing_;
  std::size_t sent_of_first_ = 0;
  std::string incoming_;
  std::uint32_t max_bytes_ = kMaxUntrustedBytes;
  bool closed_ = false;
  bool closed_in_order_ = false;
};

}  // namespace rw::bootstrap
