#include "comm/device/device_rank.hpp"

#include <algorithm>

namespace rw::comm::device {
namespace {

bool is_receive(const gpu::kernels::DeviceCall& call) { return call.kind() == algorithms::Collective::kRecv; }

/// Whether the buffer of a send or a receive shares a byte with those blocks of `buffer`.
bool touches(const gpu::kernels::DeviceCall& transfer, const std::byte* buffer, const calls::Blocks& blocks,
             int ranks = 1) {
  const auto own = reinterpret_cast<std::uintptr_t>(transfer.is_send() ? transfer.in : transfer.out);
  bool found = false;
  blocks.for_each_range(buffer, ranks, [&](std::span<const std::byte> range) {
    const auto other = reinterpret_cast<std::uintptr_t>(range.data());
    found = found || std::max(own, other) < std::min(own + transfer.longest_block, other + range.size());
  });
  return found;
}

Status check_pair(const gpu::kernels::DeviceCall& transfer, const gpu::kernels::DeviceCall& later, int ranks) {
  if (!later.is_point_to_point()) {
    const bool changes_input = is_receive(transfer) && (touches(transfer, later.in, later.in_blocks, ranks) ||
                                                        later.reads_factor_from(transfer.out, transfer.longest_block));
    if (!changes_input && !touches(transfer, later.out, later.out_blocks, ranks)) return {};
    return invalid_argument("the group's {} rank {} overlaps a buffer of the {} after it, which would run first",
                            transfer.is_send() ? "send to" : "receive from", transfer.peer,
                            algorithms::traits_of(later.kind()).name);
  }
  // One rank's messages to one address go through the same channels, and so land in order.
  const bool is_in_order = transfer.peer == later.peer && transfer.out == later.out;
  if (is_receive(transfer) && is_receive(later) && !is_in_order && touches(transfer, later.out, later.out_blocks)) {
    return invalid_argument("the group's receives from rank {} and from rank {} overlap", transfer.peer, later.peer);
  }
  return {};
}

}  // namespace

Status check_shared_buffers(std::span<const gpu::kernels::DeviceCall> group, int ranks) {
  for (std::size_t i = 0; i < group.size(); ++i) {
    if (!group[i].is_point_to_point()) continue;
    for (const gpu::kernels::DeviceCall& later : group.subspan(i + 1)) RW_TRY(check_pair(group[i], later, ranks));
  }
  return {};
}

bool is_overwritten(const gpu::kernels::DeviceCall& send, std::span<const gpu::kernels::DeviceCall> group) {
  return std::ranges::any_of(group, [&](const gpu::kernels::DeviceCall& call) {
    return is_receive(call) && touches(send, call.out, call.out_blocks);
  });
}

}  // namespace rw::comm::device
