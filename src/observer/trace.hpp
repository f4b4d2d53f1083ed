#pragma once

#include <cmath>

#include "observer/survey.hpp"

namespace rw::observer {

/// A total that only grows, as it stood at each of the latest ticks.
class Trace {
 public:
  void add(double amount) { total_ += amount; }
  void set(double total) { total_ = total; }
  void tick() { totals_[ticks_++ % totals_.size()] = total_; }

  /// In percent of `time`, which ticks with it.
  BySpan shares_of(const Trace& time) const {
    return by_span([&](std::size_t age, std::size_t ticks) {
      const double share = growth(age, ticks) / std::max(time.growth(age, ticks), 1e-9);
      return std::lround(100 * std::clamp(share, 0.0, 1.0));
    });
  }

  BySpan has_grown() const {
    return by_span([&](std::size_t age, std::size_t ticks) { return growth(age, ticks) > 0; });
  }

 private:
  /// In a span that ended `age` ticks ago. None in one that began before the first tick.
  double growth(std::size_t age, std::size_t ticks) const {
    const auto at = [&](std::size_t ago) { return totals_[(ticks_ - 1 - ago) % totals_.size()]; };
    return age + ticks < ticks_ ? at(age) - at(age + ticks) : 0;
  }

  static BySpan by_span(const auto& figure) {
    BySpan figures;
    for (const std::size_t ticks : kTicksPerSpan) {
      for (std::size_t span = 0; span < kSpans; ++span)
        figures.push_back(static_cast<std::uint8_t>(figure(span * ticks, ticks)));
    }
    return figures;
  }

  double total_ = 0;
  std::size_t ticks_ = 0;
  std::array<double, kTicksPerSpan.back() * kSpans + 1> totals_{};
};

}  // namespace rw::observer
