#include "util/status.hpp"

#include <algorithm>
#include <system_error>

namespace rw {

Error in_context(std::string_view context, Error error) {
  error.message.insert(0, context);
  error.context_bytes += context.size();
  return error;
}

Error system_error(std::string_view action, int number) {
  Error error = make_error(RW_ERROR_SYSTEM, "cannot {}: {}{}", action, std::generic_category().message(number),
                           number == EMFILE ? " (raise the limit with `ulimit -n`)" : "");
  error.error_number = number;
  return error;
}

std::string name_ranks(const std::vector<int>& ranks) {
  constexpr std::size_t kMaxNamed = 32;
  const std::size_t named = std::min(ranks.size(), kMaxNamed);
  std::string text;
  for (std::size_t i = 0; i < named; ++i) {
    text += fmt::format("{}rank {}", i == 0 ? "" : i + 1 == ranks.size() ? " and " : ", ", ranks[i]);
  }
  if (named < ranks.size()) text += fmt::format(" and {} more", ranks.size() - named);
  return text;
}

std::vector<int> RankNumbers::of(std::vector<int> ranks) const {
  for (int& rank : ranks) rank = (*this)(rank);
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace rw
