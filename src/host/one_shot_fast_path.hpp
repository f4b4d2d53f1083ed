// The one-shot all-reduce of a small array on shared memory, written out. At this size a call takes little longer than
// a cache line needs to change cores, and interpreting its schedule would double that. It does the schedule's steps in
// the schedule's order, so at any snag an Operation can take over.
#pragma once

#include "host/operation.hpp"
#include "reduce/fold.hpp"
#include "util/cache_lines.hpp"

namespace rw::host {

/// Returns how many steps it has done. There is one for each rank: the sends, and then the fold.
[[gnu::always_inline]] inline int one_shot_fast_path(Workspace& work, const Task& task, std::uint64_t number,
                                                     int spins) {
  const int size = static_cast<int>(work.peers.size());
  const int rank = work.rank;
  const monitor::Signature& signature = task.signature;
  const std::size_t bytes = task.longest_block;
  const auto call = static_cast<std::uint32_t>(number);
  const auto channel = [peers = work.peers.data()](int peer) -> transport::Channel& { return peers[peer].collectives; };

  for (int step = 0, peer = rank; step < size - 1; ++step) {
    peer = peer + 1 == size ? 0 : peer + 1;
    if (!channel(peer).can_send()) [[unlikely]]
      return step;
    channel(peer).send({signature, call}, task.in, bytes);
  }

  // Everything up to the wait is free: the messages are in flight.
  const reduce::Folder folder(signature.type(), signature.op());
  const std::byte** const operands = work.operands.data();
  const reduce::Fold fold{{operands, work.peers.size()}, {&task.out, 1}, signature.count, size};
  for (int peer = 0; peer < size; ++peer) operands[peer] = peer == rank ? task.in : channel(peer).payload(bytes);
  // Last, because every later store queues behind these.
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) channel(peer).prepare_next(bytes);
  }

  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank) continue;
    const transport::Envelope* envelope = nullptr;
    while ((envelope = channel(peer).peek()) == nullptr && spins-- > 0) cpu_relax();
    if (envelope == nullptr || envelope->call != call || envelope->signature != signature) [[unlikely]]
      return size - 1;
    prefetch(operands[peer], bytes);
  }
  folder(fold);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) channel(peer).release(bytes);
  }
  return size;
}

}  // namespace rw::host
