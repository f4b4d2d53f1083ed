#include "gpu/backends/mesh_rank.hpp"

#include <algorithm>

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
  RW_ASSIGN(rank.record_, device.allocate_pinned(sizeof(kernels::ProgressRecord)));
  rank.record() = {};

  // The arena must be zero before a peer learns of it, or a late clear would erase that peer's first signal.
  RW_ASSIGN(const vendor::cuda::CudaStream stream, device.create_stream());
  RW_TRY(RW_CUDA(device, cuMemsetD8Async, rank.arena_.get(), 0, exported_bytes, stream.get()));
  RW_TRY(RW_CUDA(device, cuMemsetD8Async, rank.channels_.get(), 0, channels_bytes, stream.get()));
  RW_TRY(device.wait(stream.get(), Deadline::after(std::max(options.timeout, kMinDriverWait))));
  return rank;
}

Status MeshRank::connect(std::vector<std::byte*> arenas, std::vector<HostMemory> host_memory) {
  if (std::ssize(arenas) != options_.ranks || arenas[options_.rank] != arena()) {
    return invalid_argument("rank {} needs {} arenas in rank order, its own among them", options_.rank, options_.ranks);
  }
  const vendor::cuda::CudaDevice& device = kernels_->device();
  host_memory_ = std::move(host_memory);
  std::byte* outboxes = nullptr;
  for (int rank = 0; rank < std::ssize(host_memory_); ++rank) {
    const std::span<std::byte> bytes = host_memory_[rank].bytes;
    if (bytes.empty()) continue;
    RW_ASSIGN(pinned_.emplace_back(), device.pin(bytes));
    RW_ASSIGN((rank == options_.rank ? outboxes : arenas[rank]), device.address_for_kernels(bytes.data()));
  }
  RW_ASSIGN(std::byte* const record, device.address_for_kernels(record_.get()));
  device_comm_ =
      kernels::wire_mesh(options_, arenas, outboxes, vendor::cuda::pointer_to<kernels::ChannelState>(channels_),
                         reinterpret_cast<kernels::ProgressRecord*>(record));
  return {};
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

Status MeshRank::all_reduce(const kernels::DeviceCall& call, CUstream stream) const {
  if (device_comm_.ranks == 0) return invalid_argument("rank {} is not connected", options_.rank);
  RW_TRY(check());
  return kernels_->launch(kernels::make_all_reduce(device_comm_, call), stream);
}

}  // namespace rw::gpu::backends
