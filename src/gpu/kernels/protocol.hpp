// The host's half of the kernels' protocol, free of CUDA: what to launch, and what a progress record means.
#pragma once

#include <span>

#include "gpu/kernels/arguments.hpp"
#include "gpu/kernels/device_call.hpp"
#include "monitor/blame.hpp"
#include "util/deadline.hpp"
#include "util/status.hpp"

namespace rw::gpu::kernels {

struct RankOptions {
  int rank = 0;
  int ranks = 1;
  Geometry geometry = {};
  Duration timeout = std::chrono::seconds(120);  ///< As in DeviceComm.
  /// A bit for each peer that has that transport. The mailboxes of the others are pushed to.
  std::uint32_t staged = 0;
  std::uint32_t proxied = 0;
  RankNumbers numbers = {};

  std::uint32_t pushed() const { return ((1U << ranks) - 1) & ~staged & ~proxied; }
};

Status validate(const RankOptions& options);

/// A rank's arena is in its GPU. It holds an inbox for each rank, or only for itself if no peer pushes to it.
std::size_t arena_bytes(const RankOptions& options);

/// A rank's *outboxes* are in host memory, one for each rank. Its own is the common one.
inline std::size_t outboxes_bytes(const RankOptions& options) {
  return options.ranks * options.geometry.mailbox_bytes();
}

/// Where a rank's kernels find the memory of each rank: the arena of one that they push to, the outboxes of one that is
/// staged, and the inbox from one that is proxied. `outboxes` are the rank's own, if it has such peers.
DeviceComm wire_mesh(const RankOptions& options, std::span<std::byte* const> by_rank, std::byte* outboxes,
                     ChannelState* channels, ProgressRecord* record);

/// Spreads an all-reduce over the channels. If its count is zero there are no blocks, and nothing to launch. `skipped`
/// is as in CallLabel.
AllReduceArgs make_all_reduce(const DeviceComm& device_comm, const DeviceCall& call, std::uint64_t skipped = 0);

/// The same for any other collective.
ExchangeCall make_exchange(const DeviceComm& device_comm, const DeviceCall& call, std::uint64_t skipped = 0);

/// For at most kMaxTransfers sends and receives, none of them to this rank itself.
TransferCall make_transfers(const DeviceComm& device_comm, std::span<const DeviceCall* const> calls);

/// Makes every present and future wait of this rank give up. Any thread may call it.
void request_stop(ProgressRecord& record);

/// Whether a kernel that fails holds its stream. Turning it off lets go of the streams that are held.
void set_hold(ProgressRecord& record, bool holds);
bool is_holding(ProgressRecord& record);

/// A wait on a GPU. It has made progress if it is next seen with another `moment`.
struct SeenWait {
  monitor::GpuWait wait;
  std::uint64_t moment;
};

/// Adds the long waits of the running kernels, one for each channel.
void read_waits(ProgressRecord& record, const RankOptions& options, std::vector<SeenWait>& waits);

/// Success, or the first failure with the peers at fault. Safe while kernels run; once they have ended it is complete.
Status read_failure(ProgressRecord& record, const RankOptions& options);

}  // namespace rw::gpu::kernels
