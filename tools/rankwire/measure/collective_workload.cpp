#include "rankwire/measure/collective_workload.hpp"

#include <algorithm>
#include <cstring>

#include "reduce/types.hpp"

namespace rw::tool::measure {
namespace {

std::size_t whole_pages(std::size_t bytes) { return round_up(std::max<std::size_t>(bytes, 1), 4096); }

}  // namespace

void CollectiveCall::fit_count(std::uint64_t bytes, int ranks) {
  count = bytes / reduce::kTypeBytes[data.type] / blocks_of(collective, ranks);
}

std::uint64_t CollectiveCall::bytes(int ranks) const {
  return count * reduce::kTypeBytes[data.type] * blocks_of(collective, ranks);
}

Result<Buffers> Buffers::make(const devices::Accelerator* gpu, std::size_t bytes_each) {
  const std::size_t stride = whole_pages(bytes_each);
  RW_ASSIGN(Mapping mapping, Mapping::zeros(2 * stride));
  const auto owner = std::make_shared<Mapping>(std::move(mapping));
  Buffers buffers({owner, owner->data()}, stride);
  buffers.gpu_ = gpu;
  if (gpu == nullptr) return buffers;
  RW_ASSIGN(buffers.twin_, gpu->allocate(2 * stride));
  return buffers;
}

Result<Buffers> Buffers::shared(const devices::Team& team, std::size_t bytes_each) {
  const std::size_t stride = whole_pages(bytes_each);
  void* memory = nullptr;
  RW_TRY(team.check(rw_alloc(team.handle(), 2 * stride, &memory)));
  const auto release = [comm = team.handle()](std::byte* buffer) { rw_free(comm, buffer); };
  return Buffers({static_cast<std::byte*>(memory), release}, stride);
}

CollectiveWorkload::CollectiveWorkload(const devices::Team& team, const CollectiveCall& call, Buffers buffers)
    : collectives_(devices::make_backend(team, buffers.gpu())),
      call_(call),
      buffers_(std::move(buffers)),
      rank_(team.rank()),
      ranks_(team.size()),
      block_bytes_(call.count * reduce::kTypeBytes[call.data.type]),
      in_(call.in_place ? buffers_.out() : buffers_.in()),
      out_(buffers_.out()) {
  // In place, the smaller buffer is this rank's block of the larger.
  const TimedTraits& traits = traits_of(call.collective);
  if (call.in_place && traits.in_per_rank != traits.out_per_rank) {
    (traits.in_per_rank ? out_ : in_) += rank_ * block_bytes_;
  }
  // A minimum needs no such values, and theirs include zeros of both signs, of which either may be chosen.
  if (collectives_.ok() && !(*collectives_)->is_exact())
    call_.data.any_order = call.data.op != RW_MIN && call.data.op != RW_MAX;
}

void CollectiveWorkload::prepare(std::uint32_t seed) {
  const TimedTraits& traits = traits_of(call_.collective);
  call_.data.seed = seed;
  std::memset(out_, 0xFF, out_bytes());  // A NaN that no sum gives.
  devices::Pattern::of_rank(call_.data, rank_).fill(in_, call_.count * (traits.in_per_rank ? ranks_ : 1));
  uploaded_ = buffers_.upload(out_, out_bytes());
  if (uploaded_.ok()) uploaded_ = buffers_.upload(in_, in_bytes());
}

Status CollectiveWorkload::start() const {
  RW_TRY(collectives_.status());
  RW_TRY(uploaded_);
  return (*collectives_)
      ->start({call_.collective, buffers_.for_call(in_), buffers_.for_call(out_), call_.count, call_.data.type,
               call_.data.op, call_.root});
}

Status CollectiveWorkload::finish() const {
  return collectives_.ok() ? (*collectives_)->finish() : collectives_.status();
}

Status CollectiveWorkload::call() {
  RW_TRY(start());
  return finish();
}

std::uint64_t CollectiveWorkload::count_wrong() const {
  const TimedTraits& traits = traits_of(call_.collective);
  const bool ends_at_root =
      call_.collective == TimedCollective::kReduce || call_.collective == TimedCollective::kGather;
  if (ends_at_root && rank_ != call_.root) return 0;
  if (!buffers_.download(out_, out_bytes()).ok()) return call_.count;

  // Where an input has a block for each rank, this rank gets its own block of it.
  const std::size_t first = traits.in_per_rank ? rank_ * call_.count : 0;
  if (traits.reduces) return devices::Pattern::reduced(call_.data, ranks_).count_wrong(out_, call_.count, first);
  const auto wrong_from = [&](int source, const std::byte* block) {
    return devices::Pattern::of_rank(call_.data, source).count_wrong(block, call_.count, first);
  };
  if (!traits.out_per_rank) return wrong_from(traits.has_root ? call_.root : (rank_ + ranks_ - 1) % ranks_, out_);
  std::uint64_t wrong = 0;
  for (int source = 0; source < ranks_; ++source) wrong += wrong_from(source, out_ + source * block_bytes_);
  return wrong;
}

}  // namespace rw::tool::measure
