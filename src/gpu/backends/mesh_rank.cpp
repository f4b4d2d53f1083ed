#include "gpu/backends/mesh_rank.hpp"

#include <algorithm>
#include <cstring>

#include "util/memory.hpp"

namespace rw::gpu::backends {
namespace {

/// The timeout is meant for peers, and may be too short for a busy GPU to get round to clearing memory.
constexpr Duration kMinDriverWait = std::chrono::seconds(10);

}  // namespace

Result<MeshRank> MeshRank::create(const Kernels& kernels, const kernels::RankOptions& options) {
  RW_TRY(kernels::validate(options));
  const vendor::cuda::CudaDevice& device = kernels.device();
  const std::size_t exported_bytes = round_up(kernels::arena_bytes(options), vendor::cuda::kExportBytes);
  const std::size_t channels_bytes = options.geometry.channel_states(options.ranks) * sizeof(kernels::ChannelState);

  MeshRank rank(kernels, options);
  RW_ASSIGN(rank.arena_, device.allocate(exported_bytes));
  RW_ASSIGN(rank.channels_, device.allocate(channels_bytes));
  RW_ASSIGN(rank.record_, device.allocate_pinned(sizeof(kernels::FailureRecord)));
  rank.record() = {};
  if (options.proxied != 0) {
    RW_ASSIGN(rank.staging_, device.allocate_pinned(kernels::staging_bytes(options)));
    std::memset(rank.staging_.get(), 0, kernels::staging_bytes(options));
  }

  // The arena must be zero before a peer learns of it, or a late clear would erase that peer's first signal.
  RW_ASSIGN(const vendor::cuda::CudaStream stream, device.create_stream());
  RW_TRY(RW_CUDA(device, cuMemsetD8Async, rank.arena_.get(), 0, exported_bytes, stream.get()));
  RW_TRY(RW_CUDA(device, cuMemsetD8Async, rank.channels_.get(), 0, channels_bytes, stream.get()));
  RW_TRY(device.wait(stream.get(), Deadline::after(std::max(options.timeout, kMinDriverWait))));
  return rank;
}

Status MeshRank::connect(std::span<std::byte* const> arenas) {
  if (std::ssize(arenas) != options_.ranks || arenas[options_.rank] != arena()) {
    return invalid_argument("rank {} needs {} arenas in rank order, its own among them", options_.rank, options_.ranks);
  }
  RW_ASSIGN(void* record, kernels_->device().address_for_kernels(record_));
  RW_ASSIGN(void* staging, kernels_->device().address_for_kernels(staging_));
  device_comm_ = kernels::wire_mesh(options_, arenas, vendor::cuda::pointer_to<kernels::ChannelState>(channels_),
                                    static_cast<kernels::FailureRecord*>(record), static_cast<std::byte*>(staging));
  return {};
}

kernels::DeviceComm MeshRank::host_device_comm() const {
  const std::vector<std::byte*> arenas(options_.ranks, arena());
  return kernels::wire_mesh(options_, arenas, nullptr, &record(), static_cast<std::byte*>(staging_.get()));
}

Status MeshRank::restart_count(CUstream stream) const {
  const vendor::cuda::CudaDevice& device = kernels_->device();
  const Deadline deadline = Deadline::after(std::max(options_.timeout, kMinDriverWait));
  std::vector<kernels::ChannelState> states(options_.geometry.channel_states(options_.ranks));
  const std::size_t bytes = states.size() * sizeof(kernels::ChannelState);
  RW_TRY(device.copy(states.data(), vendor::cuda::pointer_to(channels_), bytes, stream));
  RW_TRY(device.wait(stream, deadline));
  for (kernels::ChannelState& state : states) state.calls = 0;
  RW_TRY(device.copy(vendor::cuda::pointer_to(channels_), states.data(), bytes, stream));
  return device.wait(stream, deadline);
}

Status MeshRank::all_reduce(const kernels::AllReduce& request, CUstream stream) const {
  if (device_comm_.ranks == 0) return invalid_argument("rank {} is not connected", options_.rank);
  RW_TRY(check());
  RW_ASSIGN(const kernels::AllReduceArgs call, kernels::make_call(device_comm_, request));
  return kernels_->launch(call, stream);
}

}  // namespace rw::gpu::backends
