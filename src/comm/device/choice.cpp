#include "comm/device/choice.hpp"

#include <algorithm>
#include <bit>

#include "reduce/types.hpp"
#include "vendor/nccl.hpp"

namespace rw::comm::device {
namespace {

static_assert(plan::GpuPlan::kMaxKernelRanks == gpu::kernels::kMaxRanks);

// These two are estimates from the links' nominal figures. Each is about where a second step costs less than the bytes
// that it saves.
constexpr std::size_t kMaxOneShotBytesOnPeers = std::size_t{1} << 20;
constexpr std::size_t kMaxOneShotBytesInHostMemory = std::size_t{256} << 10;

/// A few channels already keep more bytes in flight than PCIe or a NIC needs, and a proxy polls each.
constexpr std::uint32_t kChannelsOnStaging = 16;
constexpr std::uint32_t kChannelsOnProxy = 8;
constexpr std::uint32_t kPairChannelsInHostMemory = 4;

/// NCCL's integer average overflows, and its floating-point minimum and maximum lose NaNs. That is more than order.
bool nccl_may_take(const gpu::kernels::DeviceCall& call, bool any_order) {
  const rw_dtype type = call.signature.type();
  const rw_op op = call.signature.op();
  if (!call.folds()) return true;
  if (!vendor::nccl_has(type, op)) return false;
  return reduce::is_integer(type) ? op != RW_AVG : any_order && op != RW_MIN && op != RW_MAX;
}

}  // namespace

gpu::kernels::RankOptions options_for(int rank, const plan::GpuPlan& plan, Duration timeout) {
  // A kernel's own deadline is for start-up, which has no watcher yet.
  gpu::kernels::RankOptions options{rank, plan.size(), {}, 2 * timeout + std::chrono::seconds(2)};
  for (const int peer : plan.peers_of(rank, plan::GpuTransport::kStaged)) options.staged |= 1U << peer;
  for (const int peer : plan.peers_of(rank, plan::GpuTransport::kProxy)) options.proxied |= 1U << peer;
  std::uint32_t room = UINT32_MAX;
  for (const plan::GpuRank& each : plan.inputs().ranks) {
    // The blocks of all ranks that share a GPU must be resident together.
    const auto sharers = std::ranges::count(plan.inputs().ranks, each.uuid, &plan::GpuRank::uuid);
    room = std::clamp<std::uint32_t>(each.multiprocessors / sharers, 1, room);
  }

  gpu::kernels::Geometry& geometry = options.geometry;
  if (plan.pairs_on(plan::GpuTransport::kStaged) != 0) geometry.channels = kChannelsOnStaging;
  if (plan.pairs_on(plan::GpuTransport::kProxy) != 0) geometry = {.channels = kChannelsOnProxy, .packet_vectors = 0};
  const std::uint32_t directions = 2 * (options.ranks - 1);
  const auto take = [&](std::uint32_t channels) {
    geometry.channels = channels;
    geometry.pair_channels =
        std::clamp<std::uint32_t>(channels / std::max(directions, 1U), 1, gpu::kernels::kMaxPairChannels);
  };
  take(std::min(room, geometry.channels));
  // Each waiting block counts as a multiprocessor: one of a transfer leaves too few registers for one of a collective.
  while (plan.has_independent_sends() && geometry.channels > 1 &&
         geometry.channels + directions * geometry.pair_channels > room) {
    take(geometry.channels - 1);
  }
  const std::uint32_t left = room - (plan.has_independent_sends() ? geometry.channels : 0);
  if (plan.has_independent_sends() && directions != 0) {
    // Then NCCL cannot take the large sends, so they get the room that there is.
    const bool is_on_peers =
        plan.pairs_on(plan::GpuTransport::kStaged) + plan.pairs_on(plan::GpuTransport::kProxy) == 0;
    const std::uint32_t most = is_on_peers ? gpu::kernels::kMaxPairChannels : kPairChannelsInHostMemory;
    geometry.pair_channels = std::max(geometry.pair_channels, std::min(left / directions, most));
  }
  const std::uint32_t share =
      2 * gpu::kernels::kBlockThreads * left / std::max(directions * geometry.pair_channels, 1U);
  geometry.transfer_threads = std::clamp<std::uint32_t>(std::bit_floor(share), 32, gpu::kernels::kBlockThreads);
  return options;
}

Dispatch dispatch(const gpu::kernels::DeviceCall& call, const AlgorithmRules& rules) {
  using enum gpu::kernels::DeviceAlgorithm;
  const std::size_t bytes = call.message_bytes(rules.ranks);
  const bool is_too_large = !rules.has_kernels || !rules.limits.keeps(call.kind(), bytes);
  if (is_too_large && nccl_may_take(call, rules.any_order)) return {kByNccl, true};

  const bool by_nccl = is_too_large && (!rules.has_kernels || bytes > rules.limits.own_exact_up_to_bytes);
  if (call.kind() != algorithms::Collective::kAllReduce || rules.schedule == rw::Algorithm::kOneShot)
    return {kOneShot, by_nccl};
  // Between two ranks both algorithms send the same bytes.
  const std::size_t most = rules.uses_host_memory ? kMaxOneShotBytesInHostMemory : kMaxOneShotBytesOnPeers;
  const bool is_worth_slicing = rules.ranks > 2 && bytes > most / (rules.ranks - 1);
  return {is_worth_slicing || rules.schedule == rw::Algorithm::kTwoShot ? kTwoShot : kOneShot, by_nccl};
}

}  // namespace rw::comm::device
