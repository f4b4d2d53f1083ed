#include "hardware/table.hpp"

#include <cstdio>

namespace rw::gpu {
namespace {

constexpr std::array<std::string_view, 4> kWords = {"passed", "FAILED", "skipped", "measured"};

}  // namespace

Outcome require(bool met, std::string detail) {
  if (met) return detail;
  return Error{RW_ERROR_MISMATCH, std::move(detail)};
}

void Table::add(std::string_view name, const Outcome& outcome, Verdict if_ok) {
  const rw_status code = outcome.status().code();
  const Verdict verdict = code == RW_OK                  ? if_ok
                          : code == kOnlyMeasured        ? kMeasured
                          : code == RW_ERROR_UNAVAILABLE ? kSkipped
                                                         : kFailed;
  ++counts_[verdict];
  fmt::print("{:<9} {:<38} {}\n", kWords[verdict], name, outcome.ok() ? *outcome : outcome.status().message());
  std::fflush(stdout);
}

void Table::relay(std::string_view line) {
  for (std::size_t verdict = 0; verdict < kWords.size(); ++verdict)
    counts_[verdict] += line.starts_with(kWords[verdict]);
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

int Table::finish() const {
  fmt::print("\n{} passed, {} failed, {} skipped, {} measured\n", counts_[kPassed], counts_[kFailed], counts_[kSkipped],
             counts_[kMeasured]);
  return counts_[kFailed] == 0 ? 0 : 1;
}

}  // namespace rw::gpu
