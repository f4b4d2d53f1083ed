#pragma once

#include <memory>

#include "transport/link.hpp"
#include "util/memory.hpp"
#include "util/socket.hpp"

namespace rw::transport {

/// A link through one shared file that holds both ends' arenas. The Unix socket that brought the file stays open: its
/// hang-up closes the link, and rw_alloc passes further files through it.
class ShmLink final : public Link {
 public:
  enum class End : std::uint8_t { kFirst, kSecond };

  static Result<Fd> create_file(std::size_t arena_bytes);
  static Result<std::unique_ptr<Link>> open(const Fd& file, std::size_t arena_bytes, End end, Socket socket);

  /// A rank's link to itself: both ends are the same arena.
  static Result<std::unique_ptr<Link>> to_self(std::size_t arena_bytes);

  ShmLink(Mapping memory, std::span<std::byte> arena, std::byte* peer_arena, Socket socket);

  const Socket& socket() const { return socket_; }
  std::string why_closed() override;
  void sleep(Duration duration) override;

 private:
  Mapping memory_;
  Socket socket_;
};

}  // namespace rw::transport
