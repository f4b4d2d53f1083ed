#include "monitor/call.hpp"

#include "reduce/types.hpp"

namespace rw::monitor {
namespace {

/// A signature may come from a peer, so its fields are not trusted as indices.
const algorithms::CollectiveTraits& checked_traits(algorithms::Collective collective) {
  static constexpr algorithms::CollectiveTraits kUnknown{"unknown"};
  return static_cast<std::size_t>(collective) < algorithms::kCollectives.size() ? algorithms::traits_of(collective)
                                                                                : kUnknown;
}

std::string_view checked_name(const auto& names, std::size_t index) {
  return index < names.size() ? names[index] : "?";
}

}  // namespace

const char* name_of(algorithms::Collective collective) { return checked_traits(collective).name; }

std::string label(const Call& call) {
  if (call.number == 0 && call.signature.collective() == algorithms::Collective::kRecv) return describe(call.signature);
  return fmt::format("{} #{}", name_of(call.signature.collective()), call.number);
}

std::string describe(const Signature& signature) {
  const algorithms::CollectiveTraits& traits = checked_traits(signature.collective());
  std::string text = fmt::format("{}(", traits.name);
  if (traits.has_data)
    text += fmt::format("count={}, type={}", signature.count, checked_name(reduce::kTypeNames, signature.type()));
  if (traits.has_op) text += fmt::format(", op={}", checked_name(reduce::kOpNames, signature.op()));
  if (traits.has_root()) text += fmt::format(", root={}", signature.root());
  if (algorithms::is_point_to_point(signature.collective()) && signature.tag() != 0)
    text += fmt::format(", tag={}", signature.tag());
  if (signature.collective() == algorithms::Collective::kAllGatherV) {
    text += fmt::format(", digest of counts={:08x}", static_cast<std::uint32_t>(signature.root()));
  }
  return text + ")";
}

bool needs_everyone(const Signature& signature) {
  const algorithms::CollectiveTraits& traits = checked_traits(signature.collective());
  const bool may_skip_ranks = signature.collective() == algorithms::Collective::kAllGatherV ||
                              signature.collective() == algorithms::Collective::kAllToAllV;
  return traits.flow == algorithms::Flow::kAmongAll && !may_skip_ranks && (!traits.has_data || signature.count != 0);
}

Error mismatch(std::uint64_t number, int rank, const Signature& signature, int other_rank, const Signature& other,
               const RankNumbers& numbers) {
  if (other_rank < rank) return mismatch(number, other_rank, other, rank, signature, numbers);
  return {RW_ERROR_MISMATCH,
          fmt::format("mismatch at call #{}: rank {} called {} but rank {} called {}", number, numbers(rank),
                      describe(signature), numbers(other_rank), describe(other)),
          {rank, other_rank},
          number};
}

std::optional<LoggedCall> CallLog::find(std::uint64_t number) const {
  if (number == 0 || number > count()) return std::nullopt;
  const Entry& entry = entries_[number % kEntries];
  const Signature signature = {entry[0].load(std::memory_order_acquire), entry[1].load(std::memory_order_acquire)};
  const std::uint64_t digest = entry[2].load(std::memory_order_acquire);
  if (count() + 1 - number >= kEntries) return std::nullopt;  // the writer may have begun to reuse the entry
  return LoggedCall{{number, signature}, digest};
}

std::vector<LoggedCall> CallLog::latest(std::uint64_t most) const {
  std::vector<LoggedCall> calls;
  const std::uint64_t last = count();
  for (std::uint64_t number = last - std::min(last, most) + 1; number <= last; ++number) {
    if (const auto call = find(number)) calls.push_back(*call);
  }
  return calls;
}

}  // namespace rw::monitor
