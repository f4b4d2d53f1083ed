// The host's half of the kernels' protocol, free of CUDA: what to launch, and what a failure record means.
#pragma once

#include <span>

#include "gpu/kernels/arguments.hpp"
#include "gpu/kernels/device_call.hpp"
#include "util/deadline.hpp"
#include "util/status.hpp"

namespace rw::gpu::kernels {

struct RankOptions {
  int rank = 0;
  int ranks = 1;
  Geometry geometry = {};
  Duration timeout = std::chrono::seconds(120);
  std::uint32_t proxied = 0;  ///< As in DeviceComm.
};

struct AllReduce {
  const void* in;
  void* out;
  std::size_t count;
  rw_dtype type;
  rw_op op;
  KernelAlgorithm kernel_algorithm;
  std::uint64_t number = 0;  ///< As in DeviceCall.
};

Status validate(const RankOptions& options);

/// A rank's arena holds its inboxes, in rank order.
inline std::size_t arena_bytes(const RankOptions& options) { return options.ranks * options.geometry.mailbox_bytes(); }

/// The host memory for proxied peers holds an outbox and then an inbox for each, in rank order.
std::size_t staging_bytes(const RankOptions& options);

/// The DeviceComm of a rank that has mapped its own arena, and that of every peer that is not proxied.
DeviceComm wire_mesh(const RankOptions& options, std::span<std::byte* const> arenas, ChannelState* channels,
                     FailureRecord* record, std::byte* staging = nullptr);

/// Spreads an all-reduce over the channels. If its count is zero there are no blocks, and nothing to launch.
Result<AllReduceArgs> make_call(const DeviceComm& device_comm, const AllReduce& request);

/// The same for any other collective.
ExchangeCall make_exchange(const DeviceComm& device_comm, const DeviceCall& call);

/// For at most kMaxTransfers sends and receives, none of them to this rank itself.
TransferCall make_transfers(const DeviceComm& device_comm, std::span<const DeviceCall* const> calls);

/// Makes every present and future wait of this rank give up. Any thread may call it.
void request_stop(FailureRecord& record);

/// Whether a kernel that fails holds its stream. Turning it off lets go of the streams that are held.
void set_hold(FailureRecord& record, bool holds);
bool is_holding(FailureRecord& record);

/// Success, or the first failure with the peers at fault. Safe while kernels run; once they have ended it is complete.
Status read_failure(FailureRecord& record, const RankOptions& options);

}  // namespace rw::gpu::kernels
