// Gives a link any bytes as its peer's frames, over one to three streams and in pieces of any size.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>

#include "transport/stream_link.hpp"

namespace rw {
namespace {

constexpr std::size_t kArenaBytes = 32 * 1024;

/// Gives its bytes and then zeros, so that a short input can stand for a long body.
class RecordedStream : public transport::Stream {
 public:
  RecordedStream(std::string bytes, std::size_t piece) : bytes_(std::move(bytes)), piece_(piece) {}

  std::size_t read(std::span<std::byte> to) override {
    is_pausing_ = !is_pausing_;
    if (is_pausing_ || (bytes_.empty() && to.size() <= sizeof(transport::StreamLink::Frame))) return 0;
    const std::size_t count = bytes_.empty() ? to.size() : std::min({to.size(), bytes_.size(), piece_});
    bytes_.resize(std::max(bytes_.size(), count));
    // The sanitizer does not watch a mapping's end, so the bounds are checked here.
    check(to);
    std::memcpy(to.data(), bytes_.data(), count);
    bytes_.erase(0, count);
    return count;
  }

  std::size_t write(std::span<const iovec>) override { return 0; }
  std::string why_closed() override { return {}; }
  bool drain() override { return true; }
  bool watch(Interest, std::vector<pollfd>&) override { return false; }
  bool is_cut(Duration) const override { return false; }

  std::vector<std::span<const std::byte>> writable;

 private:
  void check(std::span<const std::byte> to) const {
    const auto holds = [&](std::span<const std::byte> place) {
      const auto offset = reinterpret_cast<std::uintptr_t>(to.data()) - reinterpret_cast<std::uintptr_t>(place.data());
      return offset <= place.size() && to.size() <= place.size() - offset;
    };
    if (std::ranges::none_of(writable, holds)) std::abort();
  }

  std::string bytes_;
  std::size_t piece_;
  bool is_pausing_ = false;
};

void fuzz(FuzzedDataProvider input) {
  std::vector<std::byte> destination(input.ConsumeIntegralInRange<std::size_t>(0, kArenaBytes));
  const std::size_t awaited_offset = input.ConsumeIntegral<std::uint8_t>() * sizeof(std::uint64_t);
  const auto piece = input.ConsumeIntegralInRange<std::size_t>(7, 200);
  std::vector<std::shared_ptr<RecordedStream>> streams;
  for (auto left = input.ConsumeIntegralInRange<std::size_t>(1, 3); left > 0; --left) {
    streams.push_back(
        std::make_shared<RecordedStream>(input.ConsumeBytesAsString(input.remaining_bytes() / left), piece));
  }
  std::vector<std::byte> arena(kArenaBytes);
  const auto link =
      std::make_unique<transport::StreamLink>(transport::Streams(streams.begin(), streams.end()), arena, nullptr);
  const std::span link_itself(reinterpret_cast<const std::byte*>(link.get()), sizeof(transport::StreamLink));
  for (const auto& stream : streams) stream->writable = {link->arena(), destination, link_itself};
  for (int turn = 0; turn < 200 && link->why_closed().empty(); ++turn) {
    transport::Awaited awaited{awaited_offset, destination};
    link->progress(&awaited);
  }
}

}  // namespace
}  // namespace rw

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  rw::fuzz({data, size});
  return 0;
}
