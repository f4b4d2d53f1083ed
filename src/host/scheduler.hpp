#pragma once

#include "algorithms/schedule_cache.hpp"
#include "host/task.hpp"
#include "util/memory.hpp"

namespace rw::host {

/// Chooses the schedule of a checked call on host memory.
class Scheduler {
 public:
  Scheduler(algorithms::RankInfo self, algorithms::Fabric fabric, const SharedBuffers& shared)
      : schedules_(self, std::move(fabric)), shared_(shared) {}

  [[gnu::always_inline]] void schedule(Task& task) const {
    if (task.kind() == algorithms::Collective::kAllReduce) [[likely]]
      return schedule_all_reduce(task);
    task.schedule = &schedule_of(task);
    task.has_fast_path = task.kind() == algorithms::Collective::kBarrier && schedules_.is_small_one_shot(0);
  }

 private:
  [[gnu::always_inline]] void schedule_all_reduce(Task& task) const {
    const std::size_t bytes = task.longest_block;
    task.schedule = &schedules_.all_reduce(bytes, task.signature.type(), task.signature.op());
    task.has_fast_path = schedules_.is_small_one_shot(bytes);
    if (task.schedule->slices == 1) return;

    // Whole cache lines, so that two ranks never write the same one.
    task.longest_block = std::min(bytes, round_up(divide_up(bytes, task.schedule->slices), kCacheLineBytes));
    task.in_blocks = task.out_blocks = {task.longest_block, bytes};
    task.shared_in = shared_.locate(task.factor != nullptr ? task.out : task.in, bytes);  // where the products go
    if (task.shared_in.buffer != nullptr) task.shared_out = shared_.locate(task.out, bytes);
    if (task.shared_out.buffer != nullptr) task.direct = schedules_.direct_all_reduce(bytes);
  }

  const algorithms::Schedule& schedule_of(const Task& task) const {
    using enum algorithms::Collective;
    const monitor::Signature& call = task.signature;
    switch (task.kind()) {
      case kReduce: return schedules_.reduce(task.longest_block, call.root());
      case kBroadcast: return schedules_.broadcast(task.longest_block, call.root());
      case kAllGather: return schedules_.all_gather(task.out_blocks.total);
      case kAllGatherV: return schedules_.all_gather(call.count * reduce::kTypeBytes[call.type()]);
      case kReduceScatter: return schedules_.reduce_scatter(task.in_blocks.total, call.type(), call.op());
      case kAllToAll:
      case kAllToAllV: return schedules_.all_to_all();
      case kGather: return schedules_.gather(call.root());
      case kScatter: return schedules_.scatter(call.root());
      case kSend: return schedules_.send(task.peer);
      case kRecv: return schedules_.receive(task.peer);
      default: return schedules_.all_reduce(0);
    }
  }

  algorithms::ScheduleCache schedules_;
  const SharedBuffers& shared_;
};

}  // namespace rw::host
