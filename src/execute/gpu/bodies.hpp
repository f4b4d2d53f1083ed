// The all-reduce kernels' bodies. A message is cut into chunks, which are dealt to the lanes in turn, so memory does
// not grow with it. A rank sends to itself as to any peer. That costs one local copy, and in return every fold reads
// aligned, padded slots, and a chunk of `in` has been read in full before that chunk of `out` is written.
#pragma once

#include "execute/gpu/lane.hpp"
#include "execute/gpu/vectors.hpp"

namespace rw::gpu {

/// How many of `total` vectors lie in the `most` from `first` on.
RW_KERNEL_CODE std::uint32_t vectors_from(std::size_t first, std::size_t total, std::uint32_t most) {
  return static_cast<std::uint32_t>(total <= first ? 0 : total - first < most ? total - first : most);
}

/// Runs `body(lane)`, which must make an exchange, as this block's part in one collective.
template <Machine M>
RW_KERNEL_CODE void in_collective(M& machine, const Wiring& wiring, Collective kind, std::uint32_t signature,
                                  auto body) {
  Lane<M> lane(machine, wiring);
  lane.use([&] {
    lane.begin(kind, signature);
    body(lane);
    // Lanes that this launch left idle must count the call too. Each is assigned to one running thread.
    for (std::uint32_t idle = machine.block() + (machine.thread() + 1) * machine.blocks(); idle < wiring.geometry.lanes;
         idle += machine.threads() * machine.blocks()) {
      wiring.lanes[idle].calls = lane.calls();
    }
  });
}

/// Calls `reduce(lane, first, count)` on this block's chunks, in vectors, until it returns false.
template <Machine M>
RW_KERNEL_CODE void for_each_chunk(M& machine, const Call& call, std::uint32_t chunk_vectors, auto reduce) {
  in_collective(machine, call.wiring, Collective::kAllReduce, call.signature, [&](Lane<M>& lane) {
    const std::size_t vectors = vectors_in(call.bytes);
    const std::size_t stride = std::size_t{machine.blocks()} * chunk_vectors;
    for (std::size_t first = std::size_t{machine.block()} * chunk_vectors; first < vectors; first += stride) {
      if (!reduce(lane, first, vectors_from(first, vectors, chunk_vectors))) break;
    }
  });
}

/// Calls `write(i, result)` with the fold of each of the first `count` vectors of the incoming slots.
template <Machine M>
RW_KERNEL_CODE void fold_incoming(M& machine, const auto& call, const Lane<M>& lane, std::uint32_t count, auto write) {
  for (std::uint32_t i = machine.thread(); i < count; i += machine.threads()) {
    const auto operand = [&](int peer) { return machine.load(lane.incoming(peer) + i); };
    write(i, with_fold(machine, call.type, call.op, [&](auto fold) { return fold(call.wiring.ranks, operand); }));
  }
}

template <Machine M>
RW_KERNEL_CODE void send_to_all(M& machine, const Call& call, const Lane<M>& lane, std::uint32_t i, Vector vector) {
  RW_NO_UNROLL
  for (int peer = 0; peer < call.wiring.ranks; ++peer) machine.store(lane.outgoing(peer) + i, vector);
}

/// Every rank sends its whole chunk to every rank, and folds all of it. One step a chunk; among n ranks, each sends
/// n - 1 times the message.
template <Machine M>
RW_KERNEL_CODE void one_shot_all_reduce(M& machine, const Call& call) {
  for_each_chunk(machine, call, call.step_vectors, [&](Lane<M>& lane, std::size_t first, std::uint32_t count) {
    move_vectors(
        machine, count, [&](std::uint32_t i) { return read_buffer(machine, call.in, call.bytes, first + i); },
        [&](std::uint32_t i, Vector vector) { send_to_all(machine, call, lane, i, vector); });
    if (!lane.exchange([&](int) { return count; })) return false;

    fold_incoming(machine, call, lane, count, [&](std::uint32_t i, Vector result) {
      write_buffer(machine, call.out, call.bytes, first + i, result);
    });
    return true;
  });
}

/// A chunk has one slice for each rank, its owner. Every rank sends each slice to its owner, which folds it and sends
/// the result to every rank. Two steps a chunk; among n ranks, each sends 2 (n - 1) / n times the message.
template <Machine M>
RW_KERNEL_CODE void two_shot_all_reduce(M& machine, const Call& call) {
  const std::uint32_t slice = call.step_vectors;
  for_each_chunk(machine, call, slice * call.wiring.ranks, [&](Lane<M>& lane, std::size_t first, std::uint32_t count) {
    move_vectors(
        machine, count, [&](std::uint32_t i) { return read_buffer(machine, call.in, call.bytes, first + i); },
        [&](std::uint32_t i, Vector vector) { machine.store(lane.outgoing(i / slice) + i % slice, vector); });
    if (!lane.exchange([&](int owner) { return vectors_from(owner * slice, count, slice); })) return false;

    // The last chunk may end before this rank's slice does, or before it starts.
    const std::uint32_t owned = vectors_from(call.wiring.rank * slice, count, slice);
    fold_incoming(machine, call, lane, owned,
                  [&](std::uint32_t i, Vector result) { send_to_all(machine, call, lane, i, result); });
    if (!lane.exchange([&](int) { return owned; })) return false;

    move_vectors(
        machine, count, [&](std::uint32_t i) { return machine.load(lane.incoming(i / slice) + i % slice); },
        [&](std::uint32_t i, Vector vector) { write_buffer(machine, call.out, call.bytes, first + i, vector); });
    return true;
  });
}

/// The fold on its own. It waits for nothing, so its grid may be of any size.
RW_KERNEL_CODE void fold_operands(Machine auto& machine, const FoldCall& call) {
  const std::size_t stride = std::size_t{machine.blocks()} * machine.threads();
  const std::size_t first = std::size_t{machine.block()} * machine.threads() + machine.thread();
  // Choosing for each vector cost a sum of two operands a fifth of its rate on an H200.
  with_fold(machine, call.type, call.op, [&](auto fold) {
    RW_NO_UNROLL
    for (std::size_t i = first; i < vectors_in(call.bytes); i += stride) {
      const auto operand = [&](int rank) { return machine.load(call.operands + rank * call.stride + i); };
      write_buffer(machine, call.out, call.bytes, i, fold(call.ranks, operand));
    }
  });
}

/// One thread's work. Work that was stopped ends like any other, so it is the tick behind it that holds the stream.
RW_KERNEL_CODE void tick(Machine auto& machine, const TickCall& call) {
  FailureRecord* const record = call.record;
  if (call.starts && !machine.try_lock(call.is_taken)) {
    report_fault(machine, record, &record->faults[0][0], make_fault(0, call.kind, Cause::kOverlap));
  }
  if (machine.load_acquire(&record->stop) != 0) hold_stream(machine, record);
  const std::uint64_t ticks = (machine.load_acquire(call.word) >> 8) + 1;
  // Pairs with the acquire in NcclPath::check(). It publishes nothing.
  machine.store_release(call.word, ticks << 8 | static_cast<std::uint64_t>(call.kind));
  if (!call.starts) machine.unlock(call.is_taken);
}

}  // namespace rw::gpu
