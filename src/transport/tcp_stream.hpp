#pragma once

#include <array>

#include "transport/stream.hpp"
#include "util/socket.hpp"

namespace rw::transport {

class TcpStream final : public Stream {
 public:
  explicit TcpStream(Socket socket);

  std::size_t write(std::span<const iovec> parts) override;
  std::size_t read(std::span<std::byte> to) override;
  std::string why_closed() override { return why_closed_; }
  bool drain() override;
  bool watch(Interest interest, std::vector<pollfd>& events) override;
  bool is_cut(Duration silence) const override;

 private:
  /// A small message arrives whole in one system call; of a large one, only this much is copied twice.
  static constexpr std::size_t kReadAheadBytes = 16 * 1024;

  std::size_t take_read_ahead(std::span<std::byte> to);
  int unacknowledged_bytes() const;

  Socket socket_;
  std::string why_closed_;
  std::span<std::byte> unread_;
  std::array<std::byte, kReadAheadBytes> read_ahead_;
};

}  // namespace rw::transport
