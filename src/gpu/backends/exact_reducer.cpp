#include "gpu/backends/exact_reducer.hpp"

#include "util/memory.hpp"

namespace rw::gpu::backends {
namespace {

/// Enough that a group's start is small beside its bytes.
constexpr std::size_t kHalfBytes = std::size_t{16} << 20;

}  // namespace

std::size_t ExactReducer::stride() const {
  return std::max<std::size_t>(kHalfBytes / ranks_ / kernels::kSignalBytes, 1) * kernels::kSignalBytes;
}

Status ExactReducer::open(Deadline deadline) {
  RW_ASSIGN(scratch_, device_.allocate(2 * stride() * ranks_));
  RW_ASSIGN(record_, device_.allocate_pinned(sizeof(kernels::ProgressRecord)));
  record() = {};
  RW_ASSIGN(std::byte* const mapped, device_.address_for_kernels(record_.get()));
  record_for_kernels_ = reinterpret_cast<kernels::ProgressRecord*>(mapped);
  for (vendor::cuda::CudaStream& stream : folding_) {
    RW_ASSIGN(stream, device_.create_stream());
  }
  for (vendor::cuda::CudaEvent* event : {&arrived_, &folded_[0], &folded_[1]}) {
    RW_ASSIGN(*event, device_.create_event(CU_EVENT_DISABLE_TIMING));
  }
  if (!context_.kernels) return on_host_.open(device_, stride() * ranks_);
  RW_ASSIGN(lock_, device_.allocate(sizeof(std::uint32_t)));
  RW_TRY(RW_CUDA(device_, cuMemsetD8Async, lock_.get(), 0, sizeof(std::uint32_t), folding_[0].get()));
  return device_.wait(folding_[0].get(), deadline);
}

std::vector<ExactReducer::Chunk> ExactReducer::cut(const kernels::DeviceCall& call) const {
  std::vector<Chunk> chunks;
  const std::size_t bytes = call.longest_block;
  std::size_t done = 0;
  // NCCL gathers only equal slices, so the last few bytes of a two-shot go as a one-shot.
  while (call.algorithm == kernels::DeviceAlgorithm::kTwoShot) {
    const std::size_t slice =
        std::min(stride(), (bytes - done) / ranks_ / sizeof(kernels::Vector) * sizeof(kernels::Vector));
    if (slice == 0) break;
    chunks.push_back({done, slice, done + rank_ * slice, slice, true});
    done += slice * ranks_;
  }
  for (; done < bytes; done += stride())
    chunks.push_back({done, call.traits().in_per_rank ? bytes : 0, done, std::min(stride(), bytes - done), false});
  return chunks;
}

Status ExactReducer::run(const kernels::DeviceCall& call, CUstream stream) {
  const std::vector<Chunk> chunks = cut(call);
  const auto landing = [&](std::size_t k) { return vendor::cuda::pointer_to(scratch_) + k % 2 * stride() * ranks_; };
  RW_TRY(guard(true, call, stream));
  if (chunks.size() == 1) {
    RW_TRY(bring(call, chunks[0], landing(0), stream));
    RW_TRY(fold(call, chunks[0], landing(0), stream));
    RW_TRY(share(call, chunks[0], stream));
    return guard(false, call, stream);
  }
  CUstream folding = folding_[call.is_captured ? 1 : 0].get();
  for (std::size_t k = 0; k <= chunks.size(); ++k) {
    if (k < chunks.size()) {
      RW_TRY(bring(call, chunks[k], landing(k), stream));
      RW_TRY(RW_CUDA(device_, cuEventRecord, arrived_.get(), stream));
      RW_TRY(RW_CUDA(device_, cuStreamWaitEvent, folding, arrived_.get(), 0));
      RW_TRY(fold(call, chunks[k], landing(k), folding));
      RW_TRY(RW_CUDA(device_, cuEventRecord, folded_[k % 2].get(), folding));
    }
    if (k == 0) continue;
    // This also frees that chunk's half for the next.
    RW_TRY(RW_CUDA(device_, cuStreamWaitEvent, stream, folded_[(k - 1) % 2].get(), 0));
    RW_TRY(share(call, chunks[k - 1], stream));
  }
  return guard(false, call, stream);
}

Status ExactReducer::guard(bool starts, const kernels::DeviceCall& call, CUstream stream) {
  if (!context_.kernels) return on_host_.guard(record(), starts, stream, call.is_captured);
  const kernels::GuardCall guard{vendor::cuda::pointer_to<std::uint32_t>(lock_), record_for_kernels_, starts};
  return context_.kernels->launch(guard, stream);
}

Status ExactReducer::bring(const kernels::DeviceCall& call, const Chunk& chunk, std::byte* landing,
                           CUstream stream) const {
  const auto bytes_for = [&](int peer) {
    return call.traits().receives(peer, call.signature.root()) ? chunk.bytes : 0;
  };
  return group_(stream, [&](vendor::NcclGroup& nccl) {
    nccl.exchange(
        ranks_,
        [&](int peer) { return std::span(call.in + chunk.in_offset + peer * chunk.in_stride, bytes_for(peer)); },
        [&](int peer) { return std::span(landing + peer * stride(), bytes_for(rank_)); });
  });
}

Status ExactReducer::fold(const kernels::DeviceCall& call, const Chunk& chunk, std::byte* landing, CUstream stream) {
  if (!call.traits().receives(rank_, call.signature.root())) return {};
  const kernels::FoldCall fold{reinterpret_cast<kernels::Vector*>(landing),
                               kernels::vectors_in(stride()),
                               ranks_,
                               call.out + chunk.out_offset,
                               chunk.bytes,
                               call.signature.type(),
                               call.signature.op()};
  return context_.kernels ? context_.kernels->launch(fold, stream) : on_host_.fold(fold, stream, call.is_captured);
}

Status ExactReducer::share(const kernels::DeviceCall& call, const Chunk& chunk, CUstream stream) const {
  if (!chunk.is_shared) return {};
  return group_(stream, [&](vendor::NcclGroup& nccl) {
    nccl.all_gather({call.out + chunk.out_offset, call.out + chunk.in_offset, chunk.bytes});
  });
}

}  // namespace rw::gpu::backends
