#include "transport/verbs/stream.hpp"

#include <array>
#include <cstring>

namespace rw::transport::verbs {
namespace {

// A credit's immediate data: this flag, then the number of writes, then the number of bytes.
constexpr std::uint32_t kCreditFlag = 1U << 31;
constexpr int kCreditWritesShift = 20;
static_assert(VerbsStream::kRingBytes < 1U << kCreditWritesShift);

}  // namespace

Result<std::shared_ptr<VerbsStream>> VerbsStream::open(const std::shared_ptr<Domains>& domains, const plan::Port& port,
                                                       std::shared_ptr<Arena> arena) {
  RW_ASSIGN(const auto domain, domains->open(port.device));
  auto stream = std::make_shared<VerbsStream>(domains, domain, port);
  RW_ASSIGN(stream->incoming_, stream->make_ring(kRemoteWrite));
  RW_ASSIGN(stream->staging_, stream->make_ring(0));
  RW_TRY(stream->pair_.create());
  const auto target_of = [](const Region& region) {
    return Target{reinterpret_cast<std::uintptr_t>(region->addr), region->rkey};
  };
  stream->own_ = {stream->pair_.address(), target_of(stream->incoming_.region), {}};
  if (auto regions = arena ? arena->lock(*domains, domain, port.numa_node) : std::nullopt) {
    stream->own_.arena = target_of(regions->incoming);
    stream->arena_ = std::move(arena);
    stream->arena_regions_ = std::move(*regions);
  }
  return stream;
}

Result<VerbsStream::Ring> VerbsStream::make_ring(int access) const {
  Ring ring;
  RW_ASSIGN(ring.memory, Mapping::zeros(kRingBytes));
  ring.memory.prepare_for_device(pair_.port().numa_node);
  RW_ASSIGN(ring.region, pair_.domains().lock(pair_.domain(), {ring.memory.data(), kRingBytes}, access));
  return ring;
}

Status VerbsStream::connect(const Endpoint& peer, Duration timeout) {
  peer_ = peer;
  return pair_.connect(peer.pair, timeout);
}

void VerbsStream::send_arena_probe(std::size_t rail) {
  if (!own_.arena || !peer_.arena) return;
  const QueuePair::Write write{arena_->probe().data(), arena_regions_.staging->lkey, Arena::kProbeBytes,
                               peer_.arena->address + arena_->probe_offset(rail), peer_.arena->key};
  pair_.post({&write, 1});
}

Status VerbsStream::check_arena_probe(std::size_t rail) const {
  if (!own_.arena || !peer_.arena) return {};
  if (std::memcmp(arena_->bytes().data() + arena_->probe_offset(rail), arena_->probe().data(), Arena::kProbeBytes) == 0)
    return {};
  return make_error(RW_ERROR_LINK, "the probe of the slots arrived with wrong bytes");
}

bool VerbsStream::has_stripes(std::uint64_t count) {
  std::array<std::uint32_t, 16> values;
  if (stripes_ < count) stripes_ += std::ranges::count(pair_.receive(values), kStripe);
  return stripes_ >= count;
}

void VerbsStream::release_rings() {
  for (Ring* ring : {&incoming_, &staging_}) {
    ring->region.reset();
    ring->memory = {};
  }
}

std::size_t VerbsStream::room() const {
  const bool is_full = writes_uncredited_ == kMaxWrites || incomplete() >= kMaxWrites || pair_.has_failed();
  return is_full ? 0 : std::min(kRingBytes - bytes_uncredited_, kRingBytes - written_ % kRingBytes);
}

std::size_t VerbsStream::write(std::span<const iovec> parts) {
  std::size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  if (peer_has_gone_) return total;
  if (room() < total) take_completions();

  std::size_t taken = 0;
  for (std::size_t bytes = 0; (bytes = std::min(room(), total - taken)) != 0; taken += bytes) {
    const std::size_t offset = written_ % kRingBytes;
    std::size_t start = 0;  // of the part, among all the bytes
    for (const iovec& part : parts) {
      const std::size_t from = std::max(start, taken);
      const std::size_t to = std::min(start + part.iov_len, taken + bytes);
      if (from < to) {
        std::memcpy(staging_.memory.data() + offset + (from - taken),
                    static_cast<const std::byte*>(part.iov_base) + (from - start), to - from);
      }
      start += part.iov_len;
    }
    post_write(offset, bytes, bytes);
    written_ += bytes;
    bytes_uncredited_ += bytes;
    ++writes_uncredited_;
  }
  return taken;
}

std::size_t VerbsStream::read(std::span<std::byte> to) {
  if (arrived_ == read_) take_completions();
  const std::size_t offset = read_ % kRingBytes;
  const std::size_t bytes = std::min({to.size(), arrived_ - read_, kRingBytes - offset});
  if (bytes == 0) return 0;
  std::memcpy(to.data(), incoming_.memory.data() + offset, bytes);
  read_ += bytes;
  bytes_owed_ += bytes;
  return_credit();
  return bytes;
}

void VerbsStream::post_write(std::size_t offset, std::size_t bytes, std::uint32_t immediate) {
  const QueuePair::Write write{staging_.memory.data() + offset, staging_.region->lkey, bytes,
                               peer_.ring.address + offset, peer_.ring.key};
  pair_.post({&write, 1}, immediate);
}

void VerbsStream::take_completions() {
  pair_.reap();
  std::array<std::uint32_t, 16> values;
  for (std::size_t count = values.size(); count == values.size();) {
    const std::span<std::uint32_t> received = pair_.receive(values);
    for (const std::uint32_t immediate : received) hear(immediate);
    count = received.size();
  }
  return_credit();
}

void VerbsStream::hear(std::uint32_t immediate) {
  if (immediate == kStripe) {
    ++stripes_;
    return;
  }
  const bool is_credit = (immediate & kCreditFlag) != 0;
  const std::size_t bytes = immediate & ((1U << kCreditWritesShift) - 1);
  const std::size_t writes = (immediate & ~kCreditFlag) >> kCreditWritesShift;
  const bool fits = is_credit ? bytes <= bytes_uncredited_ && writes <= writes_uncredited_
                              : arrived_ - read_ + immediate <= kRingBytes;
  peer_is_malformed_ = peer_is_malformed_ || !fits;
  if (peer_is_malformed_) return;
  if (is_credit) {
    bytes_uncredited_ -= bytes;
    writes_uncredited_ -= writes;
  } else {
    arrived_ += bytes;
    ++writes_owed_;
  }
}

/// A credit is for a quarter of the bytes or of the writes, so at most eight are on their way. The queues have room
/// for those beside kMaxWrites.
void VerbsStream::return_credit() {
  const bool is_due = bytes_owed_ >= kRingBytes / 4 || writes_owed_ >= kMaxWrites / 4;
  if (!is_due || pair_.has_failed() || incomplete() == QueuePair::kDepth) return;
  post_write(0, 0, kCreditFlag | std::exchange(writes_owed_, 0) << kCreditWritesShift | std::exchange(bytes_owed_, 0));
}

std::string VerbsStream::why_closed() {
  peer_has_gone_ = peer_has_gone_ || pair_.has_hung_up();
  take_completions();  // after checking the TCP connection, which the peer closes only once its writes are complete
  if (arrived_ != read_) return "";
  return peer_is_malformed_ ? "the peer wrote more than its ring holds" : peer_has_gone_ ? "the peer hung up" : "";
}

bool VerbsStream::drain() {
  take_completions();
  return incomplete() == 0 || pair_.has_failed() || pair_.has_hung_up();
}

bool VerbsStream::watch(Interest interest, std::vector<pollfd>& events) {
  pair_.watch(!peer_has_gone_, events);
  take_completions();
  return !(interest.read && arrived_ != read_) && !(interest.write && (room() != 0 || peer_has_gone_));
}

}  // namespace rw::transport::verbs
