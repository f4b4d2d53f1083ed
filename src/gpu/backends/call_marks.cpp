#include "gpu/backends/call_marks.hpp"

#include "util/digest.hpp"

namespace rw::gpu::backends {
namespace {

/// A mark is twice its call's id, and one more at the start. No id is 0.
constexpr std::uint32_t kMaxId = INT32_MAX;

}  // namespace

Status CallMarks::open(const vendor::cuda::CudaDevice& device) {
  device_ = &device;
  RW_ASSIGN(words_, device.allocate_pinned(watched_.size() * sizeof(std::uint32_t)));
  std::fill_n(static_cast<std::uint32_t*>(words_.get()), watched_.size(), 0);
  RW_ASSIGN(words_for_gpu_, device.address_for_kernels(words_.get()));
  return {};
}

std::uint32_t CallMarks::note(monitor::GpuWait wait) {
  const std::lock_guard lock(mutex_);
  if (wait.is_replay) {
    captured_.push_back(std::move(wait));
    return static_cast<std::uint32_t>(captured_.size());
  }
  last_direct_id_ = last_direct_id_ % kMaxId + 1;
  direct_.emplace_back(last_direct_id_, std::move(wait));
  return last_direct_id_;
}

Status CallMarks::write(bool is_captured, std::uint32_t mark, CUstream stream) const {
  const CUdeviceptr word = vendor::cuda::address_of(words_for_gpu_ + (is_captured ? sizeof mark : 0));
  return RW_CUDA(*device_, cuStreamWriteValue32, stream, word, mark, CU_STREAM_WRITE_VALUE_DEFAULT);
}

void CallMarks::read(Progress& progress) {
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < watched_.size(); ++i) {
    // A graph writes the same marks at each launch, so only clearing them shows that it moves.
    const std::uint32_t mark = std::atomic_ref(static_cast<std::uint32_t*>(words_.get())[i]).exchange(0);
    if (mark != 0) watched_[i] = {mark, watched_[i].changes + 1};
  }
  const auto& [direct, replayed] = watched_;
  for (; direct.mark != 0; direct_.pop_front()) {
    const auto& [id, wait] = direct_.front();
    if (wait.peers.empty()) reached_ = wait.call.number;
    for (const monitor::GpuTransfer& transfer : wait.transfers) monitor::note_transfer(begun_, transfer);
    if (id == direct.mark / 2) break;
  }
  progress.reached = std::max(progress.reached, reached_);
  progress.begun.insert(progress.begun.end(), begun_.begin(), begun_.end());
  const auto moment = [&](std::size_t word, std::uint64_t count) {
    return mix(mix(reinterpret_cast<std::uintptr_t>(this), word), count);
  };
  if (direct.mark % 2 != 0) progress.waits.push_back({direct_.front().second, moment(0, direct.changes)});
  if (replayed.mark % 2 != 0) progress.waits.push_back({captured_[replayed.mark / 2 - 1], moment(1, replayed.changes)});
  if (is_capturing_) progress.waits.push_back({captured_.back(), moment(2, captured_.size())});
}

void CallMarks::restart() {
  Progress past;
  read(past);
  const std::lock_guard lock(mutex_);
  watched_[0].mark = 0;
  direct_.clear();
  reached_ = 0;
  begun_.clear();
}

}  // namespace rw::gpu::backends
