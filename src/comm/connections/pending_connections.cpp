#include "comm/connections/pending_connections.hpp"

namespace rw::comm::connections {

template <class Change>
void PendingConnections::change(Change body) {
  const std::lock_guard lock(mutex_);
  body();
  ++version_;
  changed_.notify_all();
}

Result<std::shared_ptr<transport::verbs::Arena>> PendingConnections::arena(int peer) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<transport::verbs::Arena>& arena = peers_[peer].arena;
  if (!arena) {
    RW_ASSIGN(arena, transport::verbs::Arena::create(arena_bytes_));
  }
  return arena;
}

std::shared_ptr<transport::verbs::Arena> PendingConnections::arena_to_lock(int peer) {
  const auto memory = arena(peer);
  const std::lock_guard lock(mutex_);
  if (peers_with_locked_arenas_.size() < plan::Plan::kMaxMeshRanks) peers_with_locked_arenas_.insert(peer);
  return memory.ok() && peers_with_locked_arenas_.contains(peer) ? *memory : nullptr;
}

bool PendingConnections::begin_calling(int peer) {
  const std::lock_guard lock(mutex_);
  Peer& entry = peers_[peer];
  return !entry.they_call && !std::exchange(entry.we_call, true);
}

bool PendingConnections::may_answer(int peer) {
  const std::lock_guard lock(mutex_);
  Peer& entry = peers_[peer];
  entry.they_call = entry.they_call || !entry.we_call || peer > rank_;
  return entry.they_call;
}

void PendingConnections::deliver(int peer, std::size_t index, std::size_t paths,
                                 std::shared_ptr<transport::Stream> stream) {
  change([&] {
    transport::Streams& streams = peers_[peer].streams;
    streams.resize(paths);
    streams.at(index) = std::move(stream);
  });
}

void PendingConnections::deliver(int peer, Use use, bootstrap::Connection connection) {
  change([&] { peers_[peer].connections.at(static_cast<std::size_t>(use)) = std::move(connection); });
}

void PendingConnections::fail(int peer, Fault fault) {
  change([&] { peers_[peer].faults.push_back(std::move(fault)); });
}

transport::Streams PendingConnections::take_streams(int peer) {
  const std::lock_guard lock(mutex_);
  const auto entry = peers_.find(peer);
  if (entry == peers_.end()) return {};
  transport::Streams& streams = entry->second.streams;
  return std::count(streams.begin(), streams.end(), nullptr) == 0 ? std::exchange(streams, {}) : transport::Streams();
}

bootstrap::Connection PendingConnections::take(int peer, Use use) {
  const std::lock_guard lock(mutex_);
  return std::exchange(peers_[peer].connections.at(static_cast<std::size_t>(use)), {});
}

std::optional<Fault> PendingConnections::fault(int peer) {
  const std::lock_guard lock(mutex_);
  const auto entry = peers_.find(peer);
  if (entry == peers_.end() || entry->second.faults.empty()) return std::nullopt;
  return entry->second.faults.front();
}

void PendingConnections::await_change(std::uint64_t seen, Deadline deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, deadline.left(), [&] { return version_ != seen; });
}

void PendingConnections::count_call(int change_in_number) {
  change([&] { open_calls_ += change_in_number; });
}

bool PendingConnections::has_open_calls() {
  const std::lock_guard lock(mutex_);
  return open_calls_ != 0;
}

std::vector<Fault> PendingConnections::faults() {
  const std::lock_guard lock(mutex_);
  std::vector<Fault> all;
  for (const auto& [peer, entry] : peers_) all.insert(all.end(), entry.faults.begin(), entry.faults.end());
  return all;
}

}  // namespace rw::comm::connections
