// The bodies of the kernels for everything but all-reduce. They use the same channels and steps, so the same argument
// shows their slots safe. As there, a chunk of every part of `in` has been read before that chunk of any part of `out`
// is written, which makes them safe in place.
#pragma once

#include "gpu/kernels/bodies.hpp"

namespace rw::gpu::kernels {

/// Puts up to `most` vectors of a buffer, from `first` on, into a slot.
RW_KERNEL_CODE void fill_slot(DeviceOps auto& ops, Vector* slot, const std::byte* data, std::size_t bytes,
                              std::size_t first, std::uint32_t most) {
  move_vectors(
      ops, vectors_from(first, vectors_in(bytes), most),
      [&](std::uint32_t i) { return read_buffer(ops, data, bytes, first + i); },
      [&](std::uint32_t i, Vector vector) { ops.store(slot + i, vector); });
}

RW_KERNEL_CODE void empty_slot(DeviceOps auto& ops, const Vector* slot, std::byte* data, std::size_t bytes,
                               std::size_t first, std::uint32_t most) {
  move_vectors(
      ops, vectors_from(first, vectors_in(bytes), most), [&](std::uint32_t i) { return ops.load(slot + i); },
      [&](std::uint32_t i, Vector vector) { write_buffer(ops, data, bytes, first + i, vector); });
}

/// The first step of an all_to_all_v: each rank tells each how much it sends it, and its own longest part. Gives the
/// longest of all, from which every rank takes the same number of steps.
template <DeviceOps M>
RW_KERNEL_CODE std::size_t agree_on_lengths(M& ops, const ExchangeCall& call, BlockChannel<M>& channel) {
  struct Lengths {
    std::size_t sent;
    std::size_t longest;
  };
  for (int peer = ops.thread(); peer < call.device_comm.ranks; peer += ops.threads()) {
    ops.store(channel.outgoing(peer), reduce::bits_as<Vector>(Lengths{call.sends[peer].bytes, call.longest}));
  }
  if (!channel.exchange([](int) { return 1U; })) return 0;
  std::size_t longest = 0;
  RW_NO_UNROLL
  for (int peer = 0; peer < call.device_comm.ranks; ++peer) {
    const auto theirs = reduce::bits_as<Lengths>(ops.load(channel.incoming(peer)));
    if (theirs.sent != call.receives[peer].bytes) channel.refuse(peer);
    longest = theirs.longest > longest ? theirs.longest : longest;
  }
  return longest;
}

/// One step a chunk, in which each rank sends each peer that chunk of its part. A rank with nothing for a peer still
/// signals it, so a call of no bytes is a barrier.
template <DeviceOps M>
RW_KERNEL_CODE void exchange_parts(M& ops, const ExchangeCall& call) {
  in_collective(ops, call.device_comm, call.kind, call.signature, [&](BlockChannel<M>& channel) {
    const std::size_t longest =
        call.kind == algorithms::Collective::kAllToAllV ? agree_on_lengths(ops, call, channel) : call.longest;
    const std::uint32_t step = call.step_vectors;
    for (std::size_t first = std::size_t{ops.block()} * step;
         !channel.failed() && (first == 0 || first < vectors_in(longest)); first += std::size_t{ops.blocks()} * step) {
      const auto vectors_of = [&](Part part) { return vectors_from(first, vectors_in(part.bytes), step); };
      RW_NO_UNROLL
      for (int peer = 0; peer < call.device_comm.ranks; ++peer) {
        const Part part = call.sends[peer];
        fill_slot(ops, channel.outgoing(peer), call.in + part.offset, part.bytes, first, step);
      }
      if (!channel.exchange([&](int peer) { return vectors_of(call.sends[peer]); })) return;

      if (call.folds) {
        const Part part = call.receives[call.device_comm.rank];
        fold_incoming(ops, call, channel, vectors_of(part), [&](std::uint32_t i, Vector result) {
          write_buffer(ops, call.out + part.offset, part.bytes, first + i, result);
        });
        continue;
      }
      RW_NO_UNROLL
      for (int peer = 0; peer < call.device_comm.ranks; ++peer) {
        const Part part = call.receives[peer];
        empty_slot(ops, channel.incoming(peer), call.out + part.offset, part.bytes, first, step);
      }
    }
  });
}

/// A pair channel is a channel of two ranks. The receiver's signal carries nothing: it is the sender's credit, and lets
/// both sides see a mismatch. The sender fills one slot while the receiver empties the other.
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
                    transfer.signature);
      const std::size_t vectors = vectors_in(transfer.bytes);
      for (std::size_t first = std::size_t{index} * step; first == 0 || first < vectors;
           first += std::size_t{geometry.pair_channels} * step) {
        if (direction.sends)
          fill_slot(ops, channel.outgoing(direction.peer), transfer.data, transfer.bytes, first, step);
        if (!channel.exchange([&](int) { return direction.sends ? vectors_from(first, vectors, step) : 0; })) break;
        if (!direction.sends)
          empty_slot(ops, channel.incoming(direction.peer), transfer.data, transfer.bytes, first, step);
      }
    }
  });
}

}  // namespace rw::gpu::kernels
