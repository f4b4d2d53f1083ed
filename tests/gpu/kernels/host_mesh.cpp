#include "gpu/kernels/host_mesh.hpp"

#include <deque>

#include "gpu/kernels/movement_bodies.hpp"

namespace rw::gpu {
namespace {

/// The fewest that give a block's barriers something to do.
constexpr std::uint32_t kThreads = 2;

/// Runs `body(thread, block, the block's barrier)` on a thread for each, and joins them.
void run_grid(std::uint32_t blocks, auto body) {
  std::deque<HostBarrier> barriers;
  std::vector<std::jthread> threads;
  for (std::uint32_t block = 0; block < blocks; ++block) {
    HostBarrier& barrier = barriers.emplace_back(kThreads);
    for (std::uint32_t thread = 0; thread < kThreads; ++thread)
      threads.emplace_back(body, thread, block, std::ref(barrier));
  }
}

void run_body(HostOps& ops, const kernels::AllReduceArgs& call) {
  call.kernel_algorithm == kernels::KernelAlgorithm::kOneShot ? kernels::one_shot_all_reduce(ops, call)
                                                              : kernels::two_shot_all_reduce(ops, call);
}

}  // namespace

HostMesh::HostMesh(const Options& options) : defect_(options.defect), ranks_(options.ranks) {
  std::vector<std::byte*> arenas;
  for (int r = 0; r < options.ranks; ++r) {
    Rank& rank = ranks_[r];
    rank.options = {r, options.ranks, options.geometry, options.timeout};
    rank.arena.resize(kernels::vectors_in(kernels::arena_bytes(rank.options)));
    rank.channels.resize(options.geometry.channel_states(options.ranks));
    rank.record = std::make_unique<kernels::FailureRecord>();
    arenas.push_back(reinterpret_cast<std::byte*>(rank.arena.data()));
  }
  for (Rank& rank : ranks_)
    rank.device_comm = kernels::wire_mesh(rank.options, arenas, rank.channels.data(), rank.record.get());
}

void HostMesh::run(const std::vector<Program>& programs) {
  std::vector<std::jthread> gpus(ranks_.size());
  for (std::size_t r = 0; r < ranks_.size(); ++r) gpus[r] = std::jthread([&, r] { run_rank(ranks_[r], programs[r]); });
}

void HostMesh::run_rank(const Rank& rank, const Program& program) const {
  std::vector<kernels::AllReduceArgs> calls;
  for (const kernels::AllReduce& request : program) calls.push_back(*kernels::make_call(rank.device_comm, request));

  const std::uint32_t channels = rank.options.geometry.channels;
  HostBarrier end_of_kernel(channels * kThreads);
  run_grid(channels, [&](std::uint32_t thread, std::uint32_t block, HostBarrier& barrier) {
    for (const kernels::AllReduceArgs& call : calls) {
      if (block < call.blocks) {
        HostOps ops({thread, kThreads, block, call.blocks}, barrier, defect_);
        run_body(ops, call);
      }
      end_of_kernel.arrive();
    }
  });
}

void HostMesh::run(const std::vector<std::vector<kernels::DeviceCall>>& programs) {
  std::vector<std::jthread> gpus(ranks_.size());
  for (std::size_t r = 0; r < ranks_.size(); ++r) gpus[r] = std::jthread([&, r] { run_rank(ranks_[r], programs[r]); });
}

void HostMesh::run_rank(const Rank& rank, const std::vector<kernels::DeviceCall>& program) const {
  const auto launch = [&](std::uint32_t blocks, auto body, const auto& call) {
    run_grid(blocks, [&](std::uint32_t thread, std::uint32_t block, HostBarrier& barrier) {
      HostOps ops({thread, kThreads, block, blocks}, barrier, defect_);
      body(ops, call);
    });
  };
  for (auto next = program.begin(); next != program.end();) {
    std::vector<const kernels::DeviceCall*> group;
    while (next != program.end() && algorithms::is_point_to_point(next->kind())) group.push_back(&*next++);
    if (group.empty()) {
      const kernels::ExchangeCall call = kernels::make_exchange(rank.device_comm, *next++);
      launch(call.blocks, kernels::exchange_parts<HostOps>, call);
    } else {
      const kernels::TransferCall call = kernels::make_transfers(rank.device_comm, group);
      launch(call.direction_count * rank.options.geometry.pair_channels, kernels::send_and_receive<HostOps>, call);
    }
  }
}

void fold_on_threads(const kernels::FoldCall& call, std::uint32_t blocks) {
  run_grid(blocks, [&](std::uint32_t thread, std::uint32_t block, HostBarrier& barrier) {
    HostOps ops({thread, kThreads, block, blocks}, barrier, Defect::kNone);
    kernels::fold_operands(ops, call);
  });
}

}  // namespace rw::gpu
