#include "gpu/backends/host_folder.hpp"

#include <thread>

#include "gpu/kernels/protocol.hpp"
#include "reduce/fold.hpp"

namespace rw::gpu::backends {

Status HostFolder::open(const vendor::cuda::CudaDevice& device, std::size_t bytes) {
  device_ = &device;
  RW_ASSIGN(operands_, device.allocate_pinned(bytes));
  return {};
}

Status HostFolder::enqueue(std::function<void()> work, CUstream stream, bool is_captured) {
  using Work = std::function<void()>;
  if (is_captured) {
    const CUhostFn run = [](void* kept) { (*static_cast<Work*>(kept))(); };
    return RW_CUDA(*device_, cuLaunchHostFunc, stream, run, &captured_.emplace_back(std::move(work)));
  }
  auto owned = std::make_unique<Work>(std::move(work));
  const CUhostFn run_once = [](void* given) { (*std::unique_ptr<Work>(static_cast<Work*>(given)))(); };
  RW_TRY(RW_CUDA(*device_, cuLaunchHostFunc, stream, run_once, owned.get()));
  [[maybe_unused]] const Work* const given = owned.release();
  return {};
}

Status HostFolder::fold(const kernels::FoldCall& call, CUstream stream, bool is_captured) {
  if (call.bytes == 0) return {};
  auto* const first = static_cast<std::byte*>(operands_.get());
  const std::size_t stride = call.stride * sizeof(kernels::Vector);
  std::vector<const std::byte*> operands(call.ranks);
  for (int rank = 0; rank < call.ranks; ++rank) operands[rank] = first + rank * stride;
  RW_TRY(device_->copy(first, call.operands, (call.ranks - 1) * stride + call.bytes, stream));
  const auto work = [call, first, operands = std::move(operands)] {
    reduce::fold(call.type, call.op, {operands, {&first, 1}, call.bytes / reduce::kTypeBytes[call.type], call.ranks});
  };
  RW_TRY(enqueue(work, stream, is_captured));
  return device_->copy(call.out, first, call.bytes, stream);
}

Status HostFolder::guard(kernels::ProgressRecord& record, bool starts, CUstream stream, bool is_captured) {
  const auto work = [this, &record, starts] {
    if (starts && is_taken_.exchange(true)) {
      std::atomic_ref(record.faults[0][0]) = kernels::make_report(0, {}, kernels::Cause::kOverlap);
      kernels::request_stop(record);
    }
    while (std::atomic_ref(record.stop) != 0 && std::atomic_ref(record.hold) != 0) {
      std::atomic_ref(record.is_holding) = 1;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    if (!starts) is_taken_ = false;
  };
  return enqueue(work, stream, is_captured);
}

}  // namespace rw::gpu::backends
