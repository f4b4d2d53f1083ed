// Bar and line charts of plain numbers. The vertical axis always starts at zero.
#pragma once

#include "rankwire/preflight/figures/health.hpp"

namespace rw::tool::preflight::figures {

struct ChartFrame {
  std::string title;
  std::string x_title;
  std::string y_title;
  std::optional<RateLimit> limit = {};  ///< Drawn as a dashed line.
};

/// A figure, and the range of those that it stands for.
struct Spread {
  double value = 0;
  double least = 0;
  double most = 0;
  Health health = Health::kSound;  ///< The worst among them.
};

struct Bar {
  std::string name;
  Spread spread;
};

report::Drawing draw_bars(const ChartFrame& frame, const std::vector<Bar>& bars);

struct Series {
  struct Sample {
    std::uint64_t size;
    std::string size_name;
    Spread spread;
  };

  std::string name;
  std::vector<Sample> samples = {};  ///< By ascending size.
};

/// Sizes lie on a logarithmic axis.
report::Drawing draw_lines(const ChartFrame& frame, const std::vector<Series>& series);

}  // namespace rw::tool::preflight::figures
