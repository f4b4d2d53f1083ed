#include "transport/shm_link.hpp"

#include <thread>

namespace rw::transport {
namespace {

constexpr std::size_t kArenaAlignment = 4096;

std::size_t half_bytes(std::size_t arena_bytes) { return round_up(arena_bytes, kArenaAlignment); }

}  // namespace

Result<Fd> ShmLink::create_file(std::size_t arena_bytes) {
  return create_shared_file("rankwire-link", 2 * half_bytes(arena_bytes));
}

Result<std::unique_ptr<Link>> ShmLink::open(const Fd& file, std::size_t arena_bytes, End end, Socket socket) {
  RW_ASSIGN(Mapping memory, Mapping::of_shared_file(file));
  const std::size_t half = half_bytes(arena_bytes);
  if (memory.size() != 2 * half) {
    return make_error(RW_ERROR_LINK, "the shared file has {} bytes instead of {}", memory.size(), 2 * half);
  }
  std::byte* ours = memory.data();
  std::byte* theirs = memory.data() + half;
  if (end == End::kSecond) std::swap(ours, theirs);
  return {std::make_unique<ShmLink>(std::move(memory), std::span(ours, arena_bytes), theirs, std::move(socket))};
}

Result<std::unique_ptr<Link>> ShmLink::to_self(std::size_t arena_bytes) {
  RW_ASSIGN(Mapping memory, Mapping::zeros(arena_bytes));
  std::byte* arena = memory.data();
  return {std::make_unique<ShmLink>(std::move(memory), std::span(arena, arena_bytes), arena, Socket())};
}

ShmLink::ShmLink(Mapping memory, std::span<std::byte> arena, std::byte* peer_arena, Socket socket)
    : Link(arena, peer_arena), memory_(std::move(memory)), socket_(std::move(socket)) {}

std::string ShmLink::why_closed() {
  return socket_ && wait_for(socket_.fd(), POLLRDHUP, Deadline::after({})) ? "the peer hung up" : "";
}

/// A wake-up would cost the writer a fence and a load on every put, so a sleeping reader polls instead.
void ShmLink::sleep(Duration duration) { std::this_thread::sleep_for(duration); }

}  // namespace rw::transport
