#pragma once

#include "calls/description.hpp"
#include "vendor/nccl.hpp"

namespace rw::calls {

/// Whether NCCL has one call for it. Any other is a group of sends and receives.
inline bool is_native_to_nccl(const Description& call) {
  const algorithms::CollectiveTraits& traits = call.traits();
  return traits.has_op || call.is_point_to_point() || call.kind() == algorithms::Collective::kAllGather ||
         call.kind() == algorithms::Collective::kBroadcast;
}

/// Whether NCCL might write a part of it before it has sent what was there. It then needs a copy of its input.
inline bool swaps_in_place(const Description& call) {
  return call.traits().in_per_rank && call.traits().out_per_rank && call.in == call.out;
}

/// Makes the calls of NCCL or RCCL that do, on rank `rank`, what `call` says. A barrier has none.
inline void add_to(vendor::NcclGroup& nccl, const Description& call, int rank, int ranks) {
  using enum algorithms::Collective;
  const monitor::Signature& signature = call.signature;
  const vendor::NcclGroup::Operands typed = {call.in,          call.out,       signature.count,
                                             signature.type(), signature.op(), signature.root()};
  const vendor::NcclGroup::Operands raw = {
      call.in != nullptr ? call.in : call.out, call.out, call.longest_block, RW_U8, RW_SUM, signature.root()};
  switch (call.kind()) {
    case kAllReduce: return nccl.all_reduce(typed);
    case kReduce: return nccl.reduce(typed);
    case kReduceScatter: return nccl.reduce_scatter(typed);
    case kAllGather: return nccl.all_gather(raw);
    case kBroadcast: return nccl.broadcast(raw);
    case kSend: return nccl.send({call.in, call.longest_block}, call.peer);
    case kRecv: return nccl.receive({call.out, call.longest_block}, call.peer);
    default: break;
  }
  const bool is_in_place = call.in + call.sent(rank, rank).offset == call.out + call.received(rank, rank).offset;
  const auto part = [&](auto* buffer, Extent extent, int peer) {
    return std::span(buffer + extent.offset, peer == rank && is_in_place ? 0 : extent.bytes);
  };
  nccl.exchange(
      ranks, [&](int peer) { return part(call.in, call.sent(rank, peer), peer); },
      [&](int peer) { return part(call.out, call.received(rank, peer), peer); });
}

}  // namespace rw::calls
