#include "hardware/trial.hpp"

#include <algorithm>

namespace rw::gpu {
namespace {

constexpr std::size_t kMarginBytes = 128;
constexpr std::byte kPoison{0xA5};

}  // namespace

Trial::Trial(rw_dtype type, rw_op op, std::size_t count, int ranks, std::uint64_t seed)
    : type(type),
      op(op),
      count(count),
      operands(make_operands(type, count, ranks, seed)),
      expected(fold_on_host(operands, type, op)) {}

Status for_each_reduction(const std::function<Status(rw_dtype, rw_op)>& visit) {
  for (const auto [type, op] : reduce::kReductions) RW_TRY(visit(type, op));
  return {};
}

Status compare(std::span<const std::byte> actual, std::span<const std::byte> expected, std::string_view what) {
  const auto [got, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  if (got == actual.end()) return {};
  return make_error(RW_ERROR_MISMATCH, "{}: byte {} is {:#04x}, not {:#04x}", what, got - actual.begin(),
                    static_cast<int>(*got), static_cast<int>(*wanted));
}

Result<TrialBuffers> TrialBuffers::create(const Gpu& gpu, int rank, std::size_t capacity_bytes) {
  TrialBuffers buffers(gpu, rank);
  RW_ASSIGN(buffers.in_, gpu.device().allocate(capacity_bytes + kMarginBytes));
  RW_ASSIGN(buffers.out_, gpu.device().allocate(capacity_bytes + 3 * kMarginBytes));
  return buffers;
}

Result<kernels::DeviceCall> TrialBuffers::stage(const Trial& trial, kernels::DeviceAlgorithm algorithm,
                                                Placement placement) const {
  // Each rank is misaligned in its own way, and its input differently from its output.
  const bool unaligned = placement == Placement::kUnaligned;
  std::byte* out = vendor::cuda::pointer_to(out_) + kMarginBytes + (unaligned ? (rank_ + 1) % 16 : 0);
  std::byte* in =
      placement == Placement::kInPlace ? out : vendor::cuda::pointer_to(in_) + (unaligned ? (rank_ * 3 + 8) % 16 : 0);
  RW_TRY(RW_CUDA(gpu_->device(), cuMemsetD8Async, out_.get(), static_cast<unsigned char>(kPoison),
                 trial.expected.size() + 3 * kMarginBytes, gpu_->stream()));
  RW_TRY(gpu_->upload(in, trial.operands[rank_]));
  const auto signature = monitor::Signature::of(algorithms::Collective::kAllReduce, trial.count, trial.type, trial.op);
  return kernels::DeviceCall::of(signature, in, out, rank_, static_cast<int>(trial.operands.size()), algorithm);
}

Status TrialBuffers::verify(const Trial& trial, const kernels::DeviceCall& request) const {
  const std::size_t bytes = trial.expected.size();
  RW_ASSIGN(const Bytes copy, gpu_->download(request.out - kMarginBytes, bytes + 2 * kMarginBytes));
  const std::string what =
      fmt::format("rank {}, {} {} of {} x {}", rank_,
                  request.algorithm == kernels::DeviceAlgorithm::kOneShot ? "one-shot" : "two-shot",
                  reduce::kOpNames[trial.op], trial.count, reduce::kTypeNames[trial.type]);
  const Bytes margin(kMarginBytes, kPoison);
  RW_TRY(compare(std::span(copy).first(kMarginBytes), margin, what + ", before the output"));
  RW_TRY(compare(std::span(copy).last(kMarginBytes), margin, what + ", after the output"));
  return compare(std::span(copy).subspan(kMarginBytes, bytes), trial.expected, what);
}

}  // namespace rw::gpu
