#include "gpu/kernels/host_mesh.hpp"

#include <deque>
#include <functional>

#include "gpu/kernels/movement_bodies.hpp"

namespace rw::gpu {
namespace {

/// The fewest that give a block's barriers something to do.
constexpr std::uint32_t kThreads = 2;

struct Launch {
  std::uint32_t blocks;
  std::function<void(HostOps&)> body;
};

/// Runs the launches in order. They share their threads, which are slow to start under ThreadSanitizer.
void run_stream(const std::vector<Launch>& launches, Defect defect) {
  std::uint32_t most = 0;
  for (const Launch& launch : launches) most = std::max(most, launch.blocks);
  HostBarrier end_of_kernel(most * kThreads);
  std::deque<HostBlock> blocks;
  std::vector<std::jthread> threads;
  for (std::uint32_t index = 0; index < most; ++index) {
    HostBlock& block = blocks.emplace_back(kThreads);
    for (std::uint32_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, index, thread] {
        for (const Launch& launch : launches) {
          if (index < launch.blocks) {
            HostOps ops({thread, kThreads, index, launch.blocks}, block, defect);
            launch.body(ops);
          }
          end_of_kernel.arrive();
        }
      });
    }
  }
}

template <class Argument>
Launch launch_of(std::uint32_t blocks, void (*body)(HostOps&, const Argument&), const Argument& argument) {
  return {blocks, [=](HostOps& ops) { body(ops, argument); }};
}

std::byte* bytes_of(std::vector<kernels::Vector>& memory) { return reinterpret_cast<std::byte*>(memory.data()); }

}  // namespace

HostMesh::HostMesh(const Options& options) : defect_(options.defect), ranks_(options.ranks) {
  for (int r = 0; r < options.ranks; ++r) {
    Rank& rank = ranks_[r];
    rank.options = {r, options.ranks, options.geometry, options.timeout};
    for (int peer = 0; peer < options.ranks; ++peer) {
      if (options.wiring == Wiring::kPcie ? peer != r : options.wiring == Wiring::kBridged && peer / 2 != r / 2)
        rank.options.staged |= 1U << peer;
    }
    rank.arena.resize(kernels::vectors_in(kernels::arena_bytes(rank.options)));
    if (rank.options.staged != 0) rank.outboxes.resize(kernels::vectors_in(kernels::outboxes_bytes(rank.options)));
    rank.channels.resize(options.geometry.channel_states(options.ranks));
    rank.record = std::make_unique<kernels::ProgressRecord>();
  }
  for (Rank& rank : ranks_) {
    std::vector<std::byte*> by_rank;
    for (Rank& peer : ranks_)
      by_rank.push_back(bytes_of((rank.options.staged >> peer.options.rank & 1U) != 0 ? peer.outboxes : peer.arena));
    rank.device_comm =
        kernels::wire_mesh(rank.options, by_rank, bytes_of(rank.outboxes), rank.channels.data(), rank.record.get());
  }
}

void HostMesh::run(const std::vector<Program>& programs) {
  std::vector<std::jthread> gpus(ranks_.size());
  for (std::size_t r = 0; r < ranks_.size(); ++r) gpus[r] = std::jthread([&, r] { run_rank(ranks_[r], programs[r]); });
}

void HostMesh::run_rank(const Rank& rank, const Program& program) const {
  std::vector<Launch> launches;
  for (auto next = program.begin(); next != program.end();) {
    std::vector<const kernels::DeviceCall*> group;
    while (next != program.end() && next->is_point_to_point()) group.push_back(&*next++);
    if (!group.empty()) {
      const kernels::TransferCall call = kernels::make_transfers(rank.device_comm, group);
      launches.push_back(launch_of(call.direction_count * rank.options.geometry.pair_channels,
                                   kernels::send_and_receive<HostOps>, call));
    } else if (next->kind() == algorithms::Collective::kAllReduce) {
      const kernels::AllReduceArgs call = kernels::make_all_reduce(rank.device_comm, *next++);
      const bool is_one_shot = call.algorithm == kernels::DeviceAlgorithm::kOneShot;
      launches.push_back(
          launch_of(call.blocks,
                    is_one_shot ? kernels::one_shot_all_reduce<HostOps> : kernels::two_shot_all_reduce<HostOps>, call));
    } else {
      const kernels::ExchangeCall call = kernels::make_exchange(rank.device_comm, *next++);
      launches.push_back(launch_of(call.blocks, kernels::exchange_parts<HostOps>, call));
    }
  }
  run_stream(launches, defect_);
}

void fold_on_threads(const kernels::FoldCall& call, std::uint32_t blocks) {
  run_stream({{blocks, [&](HostOps& ops) { kernels::fold_operands(ops, call); }}}, Defect::kNone);
}

}  // namespace rw::gpu
