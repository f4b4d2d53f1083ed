#include "hardware/played_ranks.hpp"

#include <algorithm>

#include "hardware/table.hpp"

namespace rw::gpu {

Result<PlayedRanks> PlayedRanks::create(const Gpu& gpu, const Options& options) {
  kernels::Geometry geometry = options.geometry;
  geometry.channels = std::min<std::uint32_t>(geometry.channels, gpu.multiprocessors() / options.ranks);
  if (geometry.channels == 0) return skip("this GPU has too few multiprocessors to play {} ranks", options.ranks);

  PlayedRanks played(gpu);
  RW_ASSIGN(played.calls_, gpu.device().allocate(options.ranks * sizeof(kernels::AllReduceArgs)));
  std::vector<std::byte*> arenas;
  std::vector<Fd> outboxes;
  for (int r = 0; r < options.ranks; ++r) {
    kernels::RankOptions own{r, options.ranks, geometry, options.timeout};
    if (options.is_staged) {
      own.staged = own.pushed() & ~(1U << r);
      RW_ASSIGN(outboxes.emplace_back(), create_shared_file("gpu-check", kernels::outboxes_bytes(own)));
    }
    RW_ASSIGN(backends::MeshRank rank, backends::MeshRank::create(gpu.kernels(), own));
    RW_ASSIGN(vendor::cuda::CudaStream stream, gpu.device().create_stream());
    RW_ASSIGN(TrialBuffers buffers, TrialBuffers::create(gpu, r, options.capacity_bytes));
    arenas.push_back(rank.arena());
    played.players_.push_back({std::move(rank), std::move(stream), std::move(buffers), {}});
  }
  for (Player& player : played.players_) {
    std::vector<backends::HostMemory> host_memory;
    for (const Fd& file : outboxes) {
      RW_ASSIGN(Mapping mapping, Mapping::of_shared_file(file));
      host_memory.push_back(backends::HostMemory::of(std::move(mapping)));
    }
    RW_TRY(player.rank.connect(arenas, std::move(host_memory)));
  }
  return played;
}

Status PlayedRanks::stage(const Trial& trial, kernels::DeviceAlgorithm algorithm, Placement placement) {
  std::vector<kernels::AllReduceArgs> calls;
  for (Player& player : players_) {
    RW_ASSIGN(player.request, player.buffers.stage(trial, algorithm, placement));
    calls.push_back(kernels::make_all_reduce(player.rank.device_comm(), *player.request));
  }
  blocks_ = calls.front().blocks;
  return gpu_->upload(vendor::cuda::pointer_to(calls_), std::as_bytes(std::span(calls)));
}

Status PlayedRanks::launch(int rank) const {
  const Player& player = players_[rank];
  return player.rank.all_reduce(*player.request, player.stream.get());
}

Status PlayedRanks::launch_cooperatively() const {
  CUdeviceptr calls = calls_.get();
  void* arguments[] = {&calls};
  return RW_CUDA(gpu_->device(), cuLaunchCooperativeKernel, gpu_->play_ranks(), blocks_, players_.size(), 1,
                 kernels::kBlockThreads, 1, 1, 0, gpu_->stream(), arguments);
}

Status PlayedRanks::drain() const {
  for (const Player& player : players_) RW_TRY(gpu_->wait(player.stream.get()));
  return gpu_->wait(gpu_->stream());
}

Status PlayedRanks::verify(const Trial& trial) const {
  RW_TRY(drain());
  for (const Player& player : players_) RW_TRY(player.rank.check());
  for (const Player& player : players_) RW_TRY(player.buffers.verify(trial, *player.request));
  return {};
}

Status PlayedRanks::run(const Trial& trial, kernels::DeviceAlgorithm algorithm, Placement placement, Launch how) {
  RW_TRY(stage(trial, algorithm, placement));
  if (how == Launch::kCooperative) {
    RW_TRY(launch_cooperatively());
  } else {
    for (int rank = 0; rank < std::ssize(players_); ++rank) RW_TRY(launch(rank));
  }
  return verify(trial);
}

}  // namespace rw::gpu
