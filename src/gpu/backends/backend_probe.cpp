#include "gpu/backends/backend_probe.hpp"

#include "util/digest.hpp"

namespace rw::gpu::backends {
namespace {

/// The elements of a block: several cache lines and a ragged end.
constexpr std::size_t kCount = 1031;

/// The second round reuses every slot that the first filled.
constexpr int kRounds = 2;

std::uint32_t value_of(std::uint64_t seed, int rank, std::size_t index) {
  return static_cast<std::uint32_t>(mix(mix(seed, rank), index));
}

}  // namespace

struct BackendProbe::Trial {
  algorithms::Collective kind;
  kernels::DeviceAlgorithm algorithm;
  std::uint64_t seed;
};

Result<std::shared_ptr<BackendProbe>> BackendProbe::create(std::shared_ptr<const Context> context, int rank,
                                                           int ranks) {
  const vendor::cuda::CudaDevice& device = *context->device;
  const std::size_t bytes = ranks * kCount * sizeof(std::uint32_t);
  std::shared_ptr<BackendProbe> probe(new BackendProbe(std::move(context), rank, ranks));
  RW_ASSIGN(probe->stream_, device.create_stream());
  RW_ASSIGN(probe->in_, device.allocate(bytes));
  RW_ASSIGN(probe->out_, device.allocate(bytes));
  RW_ASSIGN(probe->host_, device.allocate_pinned(bytes));
  return probe;
}

Status BackendProbe::run(Backend& backend, Use use, std::uint64_t seed, Deadline deadline) const {
  using enum algorithms::Collective;
  using enum kernels::DeviceAlgorithm;
  const kernels::DeviceAlgorithm plain = use == Use::kKernels ? kOneShot : kByNccl;
  std::vector<std::pair<algorithms::Collective, kernels::DeviceAlgorithm>> calls;
  // The all-to-all comes first, because it can say whose bytes were wrong.
  if (use != Use::kNcclAlone) calls = {{kAllToAll, plain}, {kAllReduce, kOneShot}, {kAllReduce, kTwoShot}};
  calls.insert(calls.end(), {{kAllGather, plain}, {kBroadcast, plain}});
  if (use != Use::kKernels) calls.emplace_back(kAllReduce, kByNccl);
  if (ranks_ > 1) calls.emplace_back(kSend, plain);

  // A rank that finds wrong bytes goes on, so that the others need not wait for it until the deadline.
  Status first_wrong;
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& [kind, algorithm] : calls) {
      seed = mix(seed, round);
      const Status outcome = attempt(backend, {kind, algorithm, seed}, deadline);
      if (first_wrong.ok()) first_wrong = outcome;
      if (!outcome.ok() && outcome.code() != RW_ERROR_LINK) return first_wrong;
    }
  }
  RW_TRY(first_wrong);
  return backend.restart_count();
}

std::uint32_t BackendProbe::expected(const Trial& trial, std::size_t index) const {
  const int block = static_cast<int>(index / kCount);
  switch (trial.kind) {
    case algorithms::Collective::kAllToAll: return value_of(trial.seed, block, rank_ * kCount + index % kCount);
    case algorithms::Collective::kAllGather: return value_of(trial.seed, block, index % kCount);
    case algorithms::Collective::kBroadcast: return value_of(trial.seed, 0, index);
    case algorithms::Collective::kSend: return value_of(trial.seed, (rank_ + ranks_ - 1) % ranks_, index);
    default: break;
  }
  std::uint32_t sum = 0;
  for (int rank = 0; rank < ranks_; ++rank) sum += value_of(trial.seed, rank, index);
  return sum;
}

Status BackendProbe::attempt(Backend& backend, const Trial& trial, Deadline deadline) const {
  const vendor::cuda::CudaDevice& device = *context_->device;
  auto* const host = static_cast<std::uint32_t*>(host_.get());
  const std::size_t all = ranks_ * kCount;
  for (std::size_t i = 0; i < all; ++i) host[i] = value_of(trial.seed, rank_, i);
  RW_TRY(device.copy(vendor::cuda::pointer_to(in_), host, all * sizeof *host, stream_.get()));

  const auto make = [&](algorithms::Collective kind, int peer) {
    kernels::DeviceCall call =
        kernels::DeviceCall::of(monitor::Signature::of(kind, kCount, RW_I32), vendor::cuda::pointer_to(in_),
                                vendor::cuda::pointer_to(out_), rank_, ranks_, trial.algorithm);
    call.peer = peer;
    return call;
  };
  const kernels::DeviceCall call = make(trial.kind, (rank_ + 1) % ranks_);
  const kernels::DeviceCall receive = make(algorithms::Collective::kRecv, (rank_ + ranks_ - 1) % ranks_);
  RW_TRY(call.is_send() ? backend.transfer(std::array{&call, &receive}, stream_.get())
                        : backend.run(call, stream_.get()));

  // The copy back is enqueued only now: behind a waiting kernel it could hold up a peer's copy on the same GPU.
  const char* name = algorithms::traits_of(trial.kind).name;
  const Status finished = device.wait(stream_.get(), deadline);
  RW_TRY(backend.check());
  if (finished.code() == RW_ERROR_TIMEOUT) return make_error(RW_ERROR_TIMEOUT, "its {} did not finish in time", name);
  RW_TRY(finished);
  RW_TRY(device.copy(host, vendor::cuda::pointer_to(out_), all * sizeof *host, stream_.get()));
  RW_TRY(device.wait(stream_.get(), deadline));

  const bool has_all_blocks =
      trial.kind == algorithms::Collective::kAllToAll || trial.kind == algorithms::Collective::kAllGather;
  for (std::size_t i = 0; i < (has_all_blocks ? all : kCount); ++i) {
    if (host[i] == expected(trial, i)) continue;
    Error wrong{.code = RW_ERROR_LINK,
                .message = fmt::format("its {} gave wrong bytes", name),
                .cause = ErrorCause::kWrongBytes};
    if (!has_all_blocks) return wrong;
    wrong.ranks = {static_cast<int>(i / kCount)};

    return wrong;
  }
  return {};
}

}  // namespace rw::gpu::backends
