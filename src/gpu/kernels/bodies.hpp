// The all-reduce kernels' bodies. A message is cut into chunks, which are dealt to the channels in turn, so memory does
// not grow with it. A rank sends to itself as to any peer. That costs one local copy, and in return every fold reads
// aligned, padded slots, and a chunk of `in` has been read in full before that chunk of `out` is written.
#pragma once

#include "gpu/kernels/block_channel.hpp"
#include "gpu/kernels/vectors.hpp"

namespace rw::gpu::kernels {

/// How many of `total` vectors lie in the `most` from `first` on.
RW_KERNEL_CODE std::uint32_t vectors_from(std::size_t first, std::size_t total, std::uint32_t most) {
  return static_cast<std::uint32_t>(total <= first ? 0 : total - first < most ? total - first : most);
}

/// Runs `body(channel)`, which must take a step, as this block's part in one collective.
template <DeviceOps M>
RW_KERNEL_CODE void in_collective(M& ops, const DeviceComm& device_comm, algorithms::Collective kind, CallLabel label,
                                  auto body) {
  BlockChannel<M> channel(ops, device_comm);
  channel.use([&] {
    channel.begin(kind, label);
    body(channel);
    // Channels that this launch left idle must count the call too. Each is assigned to one running thread.
    for (std::uint32_t idle = ops.block() + (ops.thread() + 1) * ops.blocks(); idle < device_comm.geometry.channels;
         idle += ops.threads() * ops.blocks()) {
      device_comm.channels[idle].calls = channel.calls();
    }
  });
}

/// Takes the chunks that start at `first` and every `stride` vectors up to `end`, or else the one at 0, even if empty.
/// Each is given to `send`, awaited by `wait` and then given to `take`, while the next is already on its way.
RW_KERNEL_CODE void pipeline(std::size_t first, std::size_t stride, std::size_t end, auto send, auto wait, auto take) {
  RW_NO_UNROLL
  for (std::size_t next = first;; next += stride) {
    const bool has_next = next == 0 || next < end;
    if (has_next) send(next);
    if (next != first) take(next - stride);
    if (!has_next || !wait(next)) return;
  }
}

/// The block calls `write(peer, i, read(peer, i))` for each rank and each i below its `count(peer)`, which is at most
/// `most`. It starts with the next rank, so that the ranks do not all write to the same GPU at once.
RW_KERNEL_CODE void move_by_peer(DeviceOps auto& ops, const DeviceComm& device_comm, std::uint32_t most, auto count,
                                 auto read, auto write) {
  const auto peer_of = [&](std::uint32_t item) { return peer_in_turn(device_comm, item / most); };
  const auto is_used = [&](std::uint32_t item) { return item % most < count(peer_of(item)); };
  move_vectors(
      ops, most * device_comm.ranks,
      [&](std::uint32_t item) { return is_used(item) ? read(peer_of(item), item % most) : Vector{}; },
      [&](std::uint32_t item, Vector vector) {
        if (is_used(item)) write(peer_of(item), item % most, vector);
      });
}

/// Calls `write(i, result)` with the fold of each of the operands' first `count` vectors.
template <DeviceOps M>
RW_KERNEL_CODE void fold_each(M& ops, const auto& call, std::uint32_t count, Operands operands, auto write) {
  for (std::uint32_t i = ops.thread(); i < count; i += ops.threads())
    write(i, fold_vector<M>(ops, call.type, call.op, call.device_comm.divisor, operands, i));
}

/// A one-shot of a single step, whose bytes go one way across the bus and come back the other, with no fence between.
template <DeviceOps M>
RW_KERNEL_CODE void all_reduce_in_packets(M& ops, const AllReduceArgs& call) {
  const std::size_t first = std::size_t{ops.block()} * call.step_vectors;
  const std::uint32_t count = vectors_from(first, vectors_in(call.bytes), call.step_vectors);
  const auto read = [&](std::uint32_t i) { return read_buffer(ops, call.in, call.bytes, first + i); };
  // A thread rarely sends any other, and this load need not wait for the channel's lock.
  const std::uint32_t likely = ops.thread() % count;
  const Vector early = read(likely);
  in_collective(ops, call.device_comm, algorithms::Collective::kAllReduce, call.label, [&](BlockChannel<M>& channel) {
    if (!channel.exchange_packets(count, [&](std::uint32_t i) { return i == likely ? early : read(i); })) return;
    const Operands landed{nullptr, 0, reinterpret_cast<std::byte*>(ops.shared()),
                          count * std::uint32_t{sizeof(Vector)}};
    fold_each(ops, call, count, landed,
              [&](std::uint32_t i, Vector result) { write_buffer(ops, call.out, call.bytes, first + i, result); });
  });
}

/// Every rank sends its whole chunk to every rank, and folds all of it. One step a chunk; among n ranks, each receives
/// n - 1 times the message.
template <DeviceOps M>
RW_KERNEL_CODE void one_shot_all_reduce(M& ops, const AllReduceArgs& call) {
  if (call.is_in_packets) return all_reduce_in_packets(ops, call);
  const std::size_t vectors = vectors_in(call.bytes);
  const auto count_at = [&](std::size_t first) { return vectors_from(first, vectors, call.step_vectors); };
  in_collective(ops, call.device_comm, algorithms::Collective::kAllReduce, call.label, [&](BlockChannel<M>& channel) {
    const auto send = [&](std::size_t first) {
      move_vectors(
          ops, count_at(first), [&](std::uint32_t i) { return read_buffer(ops, call.in, call.bytes, first + i); },
          [&](std::uint32_t i, Vector vector) { channel.put_for_all(i, vector); });
      channel.signal(Audience::kAll, [&](int) { return count_at(first); });
    };
    const auto take = [&](std::size_t first) {
      fold_each(ops, call, count_at(first), channel.operands(Audience::kAll),
                [&](std::uint32_t i, Vector result) { write_buffer(ops, call.out, call.bytes, first + i, result); });
    };
    pipeline(
        std::size_t{ops.block()} * call.step_vectors, std::size_t{ops.blocks()} * call.step_vectors, vectors, send,
        [&](std::size_t) { return channel.wait(); }, take);
  });
}

/// A chunk has one slice for each rank, its owner. Every rank sends each slice to its owner, which folds it and sends
/// the result to every rank. Two steps a chunk; among n ranks, each receives 2 (n - 1) / n times the message.
template <DeviceOps M>
RW_KERNEL_CODE void two_shot_all_reduce(M& ops, const AllReduceArgs& call) {
  const DeviceComm& device_comm = call.device_comm;
  const std::size_t vectors = vectors_in(call.bytes);
  const std::uint32_t slice = call.step_vectors;
  // The last chunk may end before a rank's slice does, or before it starts.
  const auto owned_from = [&](std::size_t first) {
    return [=](int owner) { return vectors_from(first + std::size_t{slice} * owner, vectors, slice); };
  };
  const auto place = [&](std::size_t first, int owner, std::uint32_t i) { return first + slice * owner + i; };
  in_collective(ops, device_comm, algorithms::Collective::kAllReduce, call.label, [&](BlockChannel<M>& channel) {
    const auto scatter = [&](std::size_t first) {
      move_by_peer(
          ops, device_comm, slice, owned_from(first),
          [&](int owner, std::uint32_t i) { return read_buffer(ops, call.in, call.bytes, place(first, owner, i)); },
          [&](int owner, std::uint32_t i, Vector vector) { channel.put(owner, i, vector); });
      channel.signal(Audience::kOne, owned_from(first));
    };
    const auto reduce = [&](std::size_t first) {
      if (!channel.wait()) return false;
      const std::uint32_t owned = owned_from(first)(device_comm.rank);
      fold_each(ops, call, owned, channel.operands(Audience::kOne),
                [&](std::uint32_t i, Vector result) { channel.put_for_all(i, result); });
      channel.signal(Audience::kAll, [&](int) { return owned; });
      return channel.wait();
    };
    const auto gather = [&](std::size_t first) {
      move_by_peer(
          ops, device_comm, slice, owned_from(first),
          [&](int owner, std::uint32_t i) { return channel.get(Audience::kAll, owner, i); },
          [&](int owner, std::uint32_t i, Vector vector) {
            write_buffer(ops, call.out, call.bytes, place(first, owner, i), vector);
          });
    };
    const std::size_t chunk = std::size_t{slice} * device_comm.ranks;
    pipeline(ops.block() * chunk, ops.blocks() * chunk, vectors, scatter, reduce, gather);
  });
}

/// The fold on its own. It waits for nothing, so its grid may be of any size.
RW_KERNEL_CODE void fold_operands(DeviceOps auto& ops, const FoldCall& call) {
  const std::size_t stride = std::size_t{ops.blocks()} * ops.threads();
  const std::size_t first = std::size_t{ops.block()} * ops.threads() + ops.thread();
  // Choosing for each vector cost a sum of two operands a fifth of its rate on an H200.
  with_fold(ops, call.type, call.op, [&](auto fold) {
    const Divisor ranks = Divisor::of(call.ranks);
    RW_NO_UNROLL
    for (std::size_t i = first; i < vectors_in(call.bytes); i += stride) {
      const auto operand = [&](int rank) { return ops.load(call.operands + rank * call.stride + i); };
      write_buffer(ops, call.out, call.bytes, i, fold(ranks, operand));
    }
  });
}

/// reduce::scale(). Like the fold, it waits for nothing.
template <DeviceOps M>
RW_KERNEL_CODE void scale_operand(M& ops, const ScaleCall& call) {
  std::uint64_t bits = call.factor.bits;
  if (call.factor.address != nullptr) {
    const std::size_t bytes = reduce::visit_type(call.factor.type, [](auto element) { return sizeof element; });
    bits = reduce::bits_as<Elements<std::uint64_t>>(read_buffer(ops, call.factor.address, bytes, 0)).at[0];
  }
  const std::size_t stride = std::size_t{ops.blocks()} * ops.threads();
  const std::size_t first = std::size_t{ops.block()} * ops.threads() + ops.thread();
  reduce::visit_wrapping_type(call.type, [&](auto element) {
    using T = decltype(element);
    using Math = typename M::template Arithmetic<T, RW_PROD>;
    const auto factor = reduce::factor_as<typename Math::Accumulator>(call.factor.type, bits);
    RW_NO_UNROLL
    for (std::size_t i = first; i < vectors_in(call.bytes); i += stride) {
      auto elements = reduce::bits_as<Elements<T>>(read_buffer(ops, call.in, call.bytes, i));
      RW_UNROLL
      for (T& each : elements.at) each = Math::finish(Math::combine(factor, Math::widen(each)), 1);
      write_buffer(ops, call.out, call.bytes, i, reduce::bits_as<Vector>(elements));
    }
  });
}

/// One thread's work. NCCL's kernels end like any other when they are stopped, so it is this that holds the stream.
RW_KERNEL_CODE void guard(DeviceOps auto& ops, const GuardCall& call) {
  ProgressRecord* const record = call.record;
  if (call.starts && !ops.try_lock(call.is_taken))
    report_fault(ops, record, &record->faults[0][0], make_report(0, {}, Cause::kOverlap));
  if (ops.load_acquire(&record->stop) != 0) hold_stream(ops, record);
  if (!call.starts) ops.unlock(call.is_taken);
}

}  // namespace rw::gpu::kernels
