#include "comm/device/proxy.hpp"

namespace rw::comm::device {
namespace {

using namespace std::chrono_literals;

/// Nothing tells the proxy that a graph is about to run, so it stays awake for longer than the pause between a model's
/// layers. After that a nap adds at most a sixty-fourth to the time that it has been idle.
constexpr Duration kStayAwakeFor = 5ms;
constexpr Duration kMaxNap = 1ms;

/// Asking a link whether it has closed is a system call, and so is yielding.
constexpr Duration kBetweenLooks = 20ms;
constexpr std::uint32_t kRoundsPerYield = 256;

Duration proxy_nap(Duration idle) { return idle < kStayAwakeFor ? Duration::zero() : std::min(idle / 64, kMaxNap); }

}  // namespace

Proxy::Proxy(const gpu::kernels::RankOptions& options, std::vector<std::unique_ptr<transport::Link>> links,
             std::span<std::byte> outboxes, std::shared_ptr<const void> owner, bool is_crowded,
             std::function<void(Error)> fail)
    : rank_(options.rank),
      number_(options.numbers(options.rank)),
      geometry_(options.geometry),
      is_crowded_(is_crowded),
      fail_(std::move(fail)),
      owner_(std::move(owner)),
      outboxes_(outboxes) {
  for (int turn = 1; turn < options.ranks; ++turn) {
    const int rank = (rank_ + turn) % options.ranks;
    if (!links[rank]) continue;
    const std::optional<transport::Grant> source = links[rank]->grant(outboxes_);
    peers_.push_back({rank, std::move(links[rank]), source, std::vector<std::uint64_t>(geometry_.mailbox_channels())});
    peers_.back().awaited.reserve(geometry_.mailbox_channels());
  }
  seat_.emplace(Poller::named("rw-proxy", proxy_nap), [this] { return poll(); });
}

void Proxy::flush(const std::function<bool()>& goes_on) {
  seat_.reset();
  const auto has_more = [](Peer& peer) { return !peer.link->drain(); };
  while (!has_failed_ && (poll() || std::ranges::count_if(peers_, has_more) != 0) && goes_on())
    std::this_thread::sleep_for(200us);
}

std::string Proxy::why_closed(int peer) const {
  const auto found = std::ranges::find(peers_, peer, &Peer::rank);
  const std::lock_guard lock(mutex_);
  return found != peers_.end() ? found->why_closed : "";
}

bool Proxy::poll() try {
  if (has_failed_) return false;
  bool has_posted = false;
  for (std::uint32_t channel = 0; channel < geometry_.channels; ++channel) has_posted |= carry(channel, rank_, peers_);
  for (Peer& peer : peers_) {
    for (std::uint32_t channel = geometry_.channels; channel < geometry_.mailbox_channels(); ++channel)
      has_posted |= carry(channel, peer.rank, {&peer, 1});
  }
  const bool looks = !has_posted && next_look_.passed();
  if (looks) next_look_ = Deadline::after(kBetweenLooks);
  for (Peer& peer : peers_) drive(peer, looks);
  if (!has_posted && (is_crowded_ || ++idle_rounds_ % kRoundsPerYield == 0)) std::this_thread::yield();
  return has_posted;
} catch (const std::exception& exception) {
  has_failed_ = true;
  fail_({RW_ERROR_SYSTEM, fmt::format("rank {}: the GPU's proxy failed: {}", number_, exception.what()), {rank_}});
  return false;
}

/// Posts the channel's next step, if the kernel has signalled it in `mailbox`.
bool Proxy::carry(std::uint32_t channel, int mailbox, std::span<Peer> peers) {
  const std::uint64_t step = peers.front().sent[channel] + 1;
  const std::size_t offset = geometry_.slot_offset(channel, step);
  auto& header = *reinterpret_cast<gpu::kernels::SlotHeader*>(slot_of(mailbox, offset));
  // Pairs with the release in BlockChannel::signal(), and protects the slots of this step.
  const std::uint64_t signal = std::atomic_ref(header.signal).load(std::memory_order_acquire);
  if (static_cast<std::uint32_t>(signal ^ step) != 0) return false;
  for (Peer& peer : peers) {
    const transport::Put put{
        .signal_offset = offset,
        .signal = signal,
        .offset = offset + gpu::kernels::kSignalBytes,
        .data = slot_of(header.is_for_all != 0 ? rank_ : peer.rank, offset) + gpu::kernels::kSignalBytes,
        .bytes = header.vectors[peer.rank] * sizeof(gpu::kernels::Vector),
        .has_note = false};
    peer.link->place(put, peer.source ? &*peer.source : nullptr, nullptr);
    peer.sent[channel] = step;
    if (std::ranges::find(peer.awaited, channel) == peer.awaited.end()) peer.awaited.push_back(channel);
  }
  return true;
}

/// A link is left alone while no kernel waits for it, so that idle communicators do not slow the busy one down.
void Proxy::drive(Peer& peer, bool looks_for_hang_up) {
  std::erase_if(peer.awaited, [&](std::uint32_t channel) {
    const std::uint64_t step = peer.sent[channel];
    return static_cast<std::uint32_t>(peer.link->signal(geometry_.slot_offset(channel, step)) ^ step) == 0;
  });
  if (peer.awaited.empty() && peer.link->is_flushed()) return;
  peer.link->progress(nullptr);
  if (!looks_for_hang_up) return;
  std::string cause = peer.link->why_closed();
  const std::lock_guard lock(mutex_);
  peer.why_closed = std::move(cause);
}

}  // namespace rw::comm::device
