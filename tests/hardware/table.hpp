#pragma once

#include <array>
#include <string>
#include <string_view>

#include "util/status.hpp"

namespace rw::gpu {

/// What was seen, or why the row failed. RW_ERROR_UNAVAILABLE means that the row could not run here.
using Outcome = Result<std::string>;

/// For a row that has a right answer only on some machines: here its figures are all that there is.
inline constexpr auto kOnlyMeasured = static_cast<rw_status>(-1);

template <class... Arguments>
Error skip(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return make_error(RW_ERROR_UNAVAILABLE, format, std::forward<Arguments>(arguments)...);
}

/// `detail`, as a failure unless `met`.
Outcome require(bool met, std::string detail);

/// Prints each row as it comes, so that a crash loses nothing.
class Table {
 public:
  /// A row with a right answer: passed, failed or skipped.
  void check(std::string_view name, const Outcome& outcome) { add(name, outcome, kPassed); }

  /// A row with none, such as a figure without a target. It can fail or be skipped, but never counts as passed.
  void measure(std::string_view name, const Outcome& outcome) { add(name, outcome, kMeasured); }

  /// Prints a line from another process's table, and counts it if it is a row.
  void relay(std::string_view line);

  bool is_empty() const { return counts_ == decltype(counts_){}; }

  /// Prints the totals, and gives the exit status.
  int finish() const;

 private:
  enum Verdict { kPassed, kFailed, kSkipped, kMeasured };
  void add(std::string_view name, const Outcome& outcome, Verdict if_ok);

  std::array<int, 4> counts_{};
};

}  // namespace rw::gpu
