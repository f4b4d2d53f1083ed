// The bodies of the kernels for everything but all-reduce. They use the same channels and steps, so the same argument
// shows their slots safe. As there, a chunk of every part of `in` has been read before that chunk of any part of `out`
// is written, which makes them safe in place.
#pragma once

#include "gpu/kernels/bodies.hpp"

namespace rw::gpu::kernels {

/// The first step of an all_to_all_v: each rank tells each how much it sends it, and its own longest part. Gives the
/// longest of all, from which every rank takes the same number of steps.
template <DeviceOps M>
RW_KERNEL_CODE std::size_t agree_on_lengths(M& ops, const ExchangeCall& call, BlockChannel<M>& channel) {
  struct Lengths {
    std::size_t sent;
    std::size_t longest;
  };
  for (int peer = ops.thread(); peer < call.device_comm.ranks; peer += ops.threads()) {
    channel.put(peer, 0, reduce::bits_as<Vector>(Lengths{call.sends[peer].bytes, call.longest}));
  }
  channel.signal(Audience::kOne, [](int) { return 1U; });
  if (!channel.wait()) return 0;
  std::size_t longest = 0;
  RW_NO_UNROLL
  for (int peer = 0; peer < call.device_comm.ranks; ++peer) {
    const auto theirs = reduce::bits_as<Lengths>(channel.get(Audience::kOne, peer, 0));
    if (theirs.sent != call.receives[peer].bytes) channel.refuse(peer);
    longest = theirs.longest > longest ? theirs.longest : longest;
  }
  return longest;
}

/// One step a chunk, in which each rank sends each peer that chunk of its part. A rank with nothing for a peer still
/// signals it, so a call of no bytes is a barrier.
template <DeviceOps M>
RW_KERNEL_CODE void exchange_parts(M& ops, const ExchangeCall& call) {
  const DeviceComm& device_comm = call.device_comm;
  const std::uint32_t step = call.step_vectors;
  const Audience audience = call.is_for_all ? Audience::kAll : Audience::kOne;
  const auto counts_of = [&](const Part* parts, std::size_t first) {
    return [=](int peer) { return vectors_from(first, vectors_in(parts[peer].bytes), step); };
  };
  in_collective(ops, device_comm, call.kind, call.label, [&](BlockChannel<M>& channel) {
    const auto send = [&](std::size_t first) {
      const auto read = [&](int peer, std::uint32_t i) {
        return read_buffer(ops, call.in + call.sends[peer].offset, call.sends[peer].bytes, first + i);
      };
      if (call.is_for_all) {
        move_vectors(
            ops, counts_of(call.sends, first)(0), [&](std::uint32_t i) { return read(0, i); },
            [&](std::uint32_t i, Vector vector) { channel.put_for_all(i, vector); });
      } else {
        move_by_peer(ops, device_comm, step, counts_of(call.sends, first), read,
                     [&](int peer, std::uint32_t i, Vector vector) { channel.put(peer, i, vector); });
      }
      channel.signal(audience, counts_of(call.sends, first));
    };
    const auto take = [&](std::size_t first) {
      const auto get = [&](int peer, std::uint32_t i) { return channel.get(audience, peer, i); };
      const auto write = [&](int peer, std::uint32_t i, Vector vector) {
        write_buffer(ops, call.out + call.receives[peer].offset, call.receives[peer].bytes, first + i, vector);
      };
      if (!call.folds) return move_by_peer(ops, device_comm, step, counts_of(call.receives, first), get, write);
      fold_each(ops, call, counts_of(call.receives, first)(0), channel.operands(audience),
                [&](std::uint32_t i, Vector result) { write(0, i, result); });
    };
    const std::size_t longest =
        call.kind == algorithms::Collective::kAllToAllV ? agree_on_lengths(ops, call, channel) : call.longest;
    if (channel.failed()) return;
    pipeline(
        std::size_t{ops.block()} * step, std::size_t{ops.blocks()} * step, vectors_in(longest), send,
        [&](std::size_t) { return channel.wait(); }, take);
  });
}

/// A pair channel is a channel of two ranks. The receiver's signal carries nothing: it is the sender's credit, and lets
/// both sides see a mismatch. The sender fills one slot while the receiver empties another.
template <DeviceOps M>
RW_KERNEL_CODE void send_and_receive(M& ops, const TransferCall& call) {
  const Geometry& geometry = call.device_comm.geometry;
  const std::uint32_t own_direction = ops.block() / geometry.pair_channels;
  const std::uint32_t index = ops.block() % geometry.pair_channels;
  const std::uint32_t step = geometry.slot_vectors;
  const TransferCall::Direction direction = call.directions[own_direction];

  BlockChannel<M> channel = BlockChannel<M>::of_pair(ops, call.device_comm, direction, index);
  channel.use([&] {
    for (std::uint32_t i = 0; i < call.transfer_count && !channel.failed(); ++i) {
      const TransferCall::Transfer transfer = call.transfers[i];
      if (transfer.direction != own_direction) continue;
      channel.begin(direction.sends ? algorithms::Collective::kSend : algorithms::Collective::kRecv,
                    {transfer.signature, 0});
      const std::size_t vectors = vectors_in(transfer.bytes);
      const auto send = [&](std::size_t first) {
        const std::uint32_t count = direction.sends ? vectors_from(first, vectors, step) : 0;
        move_vectors(
            ops, count, [&](std::uint32_t j) { return read_buffer(ops, transfer.data, transfer.bytes, first + j); },
            [&](std::uint32_t j, Vector vector) { channel.put(direction.peer, j, vector); });
        channel.signal(Audience::kOne, [&](int) { return count; });
      };
      const auto take = [&](std::size_t first) {
        move_vectors(
            ops, direction.sends ? 0 : vectors_from(first, vectors, step),
            [&](std::uint32_t j) { return channel.get(Audience::kOne, direction.peer, j); },
            [&](std::uint32_t j, Vector vector) {
              write_buffer(ops, transfer.data, transfer.bytes, first + j, vector);
            });
      };
      pipeline(
          std::size_t{index} * step, std::size_t{geometry.pair_channels} * step, vectors, send,
          [&](std::size_t) { return channel.wait(); }, take);
    }
  });
}

}  // namespace rw::gpu::kernels
