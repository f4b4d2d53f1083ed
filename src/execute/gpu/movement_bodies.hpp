// The bodies of the kernels for everything but all-reduce. They use the same lanes and steps, so the same argument
// shows their slots safe. As there, a chunk of every part of `in` has been read before that chunk of any part of `out`
// is written, which makes them safe in place.
#pragma once

#include "execute/gpu/bodies.hpp"

namespace rw::gpu {

/// Puts up to `most` vectors of a buffer, from `first` on, into a slot.
RW_KERNEL_CODE void fill_slot(Machine auto& machine, Vector* slot, const std::byte* data, std::size_t bytes,
                              std::size_t first, std::uint32_t most) {
  move_vectors(
      machine, vectors_from(first, vectors_in(bytes), most),
      [&](std::uint32_t i) { return read_buffer(machine, data, bytes, first + i); },
      [&](std::uint32_t i, Vector vector) { machine.store(slot + i, vector); });
}

RW_KERNEL_CODE void empty_slot(Machine auto& machine, const Vector* slot, std::byte* data, std::size_t bytes,
                               std::size_t first, std::uint32_t most) {
  move_vectors(
      machine, vectors_from(first, vectors_in(bytes), most), [&](std::uint32_t i) { return machine.load(slot + i); },
      [&](std::uint32_t i, Vector vector) { write_buffer(machine, data, bytes, first + i, vector); });
}

/// The first step of an all_to_all_v: each rank tells each how much it sends it, and its own longest part. Gives the
/// longest of all, from which every rank takes the same number of steps.
template <Machine M>
RW_KERNEL_CODE std::size_t agree_on_lengths(M& machine, const ExchangeCall& call, Lane<M>& lane) {
  struct Lengths {
    std::size_t sent;
    std::size_t longest;
  };
  for (int peer = machine.thread(); peer < call.wiring.ranks; peer += machine.threads()) {
    machine.store(lane.outgoing(peer), bits_as<Vector>(Lengths{call.sends[peer].bytes, call.longest}));
  }
  if (!lane.exchange([](int) { return 1U; })) return 0;
  std::size_t longest = 0;
  RW_NO_UNROLL
  for (int peer = 0; peer < call.wiring.ranks; ++peer) {
    const auto theirs = bits_as<Lengths>(machine.load(lane.incoming(peer)));
    if (theirs.sent != call.receives[peer].bytes) lane.refuse(peer);
    longest = theirs.longest > longest ? theirs.longest : longest;
  }
  return longest;
}

/// One step a chunk, in which each rank sends each peer that chunk of its part. A rank with nothing for a peer still
/// signals it, so a call of no bytes is a barrier.
template <Machine M>
RW_KERNEL_CODE void exchange_parts(M& machine, const ExchangeCall& call) {
  in_collective(machine, call.wiring, call.kind, call.signature, [&](Lane<M>& lane) {
    const std::size_t longest =
        call.kind == Collective::kAllToAllV ? agree_on_lengths(machine, call, lane) : call.longest;
    const std::uint32_t step = call.step_vectors;
    for (std::size_t first = std::size_t{machine.block()} * step;
         !lane.failed() && (first == 0 || first < vectors_in(longest)); first += std::size_t{machine.blocks()} * step) {
      const auto vectors_of = [&](Part part) { return vectors_from(first, vectors_in(part.bytes), step); };
      RW_NO_UNROLL
      for (int peer = 0; peer < call.wiring.ranks; ++peer) {
        const Part part = call.sends[peer];
        fill_slot(machine, lane.outgoing(peer), call.in + part.offset, part.bytes, first, step);
      }
      if (!lane.exchange([&](int peer) { return vectors_of(call.sends[peer]); })) return;

      if (call.folds) {
        const Part part = call.receives[call.wiring.rank];
        fold_incoming(machine, call, lane, vectors_of(part), [&](std::uint32_t i, Vector result) {
          write_buffer(machine, call.out + part.offset, part.bytes, first + i, result);
        });
        continue;
      }
      RW_NO_UNROLL
      for (int peer = 0; peer < call.wiring.ranks; ++peer) {
        const Part part = call.receives[peer];
        empty_slot(machine, lane.incoming(peer), call.out + part.offset, part.bytes, first, step);
      }
    }
  });
}

/// A pair lane is a lane of two ranks. The receiver's signal carries nothing: it is the sender's credit, and lets both
/// sides see a mismatch. The sender fills one slot while the receiver empties the other.
template <Machine M>
RW_KERNEL_CODE void send_and_receive(M& machine, const TransferCall& call) {
  const Geometry& geometry = call.wiring.geometry;
  const std::uint32_t own_channel = machine.block() / geometry.pair_lanes;
  const std::uint32_t index = machine.block() % geometry.pair_lanes;
  const std::uint32_t step = geometry.slot_vectors;
  const TransferCall::Channel channel = call.channels[own_channel];

  Lane<M> lane = Lane<M>::of_pair(machine, call.wiring, channel, index);
  lane.use([&] {
    for (std::uint32_t i = 0; i < call.transfer_count && !lane.failed(); ++i) {
      const TransferCall::Transfer transfer = call.transfers[i];
      if (transfer.channel != own_channel) continue;
      lane.begin(channel.sends ? Collective::kSend : Collective::kRecv, transfer.signature);
      const std::size_t vectors = vectors_in(transfer.bytes);
      for (std::size_t first = std::size_t{index} * step; first == 0 || first < vectors;
           first += std::size_t{geometry.pair_lanes} * step) {
        if (channel.sends) fill_slot(machine, lane.outgoing(channel.peer), transfer.data, transfer.bytes, first, step);
        if (!lane.exchange([&](int) { return channel.sends ? vectors_from(first, vectors, step) : 0; })) break;
        if (!channel.sends)
          empty_slot(machine, lane.incoming(channel.peer), transfer.data, transfer.bytes, first, step);
      }
    }
  });
}

}  // namespace rw::gpu
