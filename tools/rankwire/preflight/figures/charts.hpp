// Bar and line charts of plain numbers. The vertical axis always starts at zero.
#pragma once

#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/report/drawing.hpp"

namespace rw::tool::preflight::figures {

using report::Anchor, report::Box, report::Circle, report::Colour, report::Drawing, report::Label, report::Paint;
using report::kBlue, report::kFaint, report::kInk, report::kMuted, report::kPaper, report::kTint;
using report::pen, report::Point, report::Polyline, report::room_for;

Colour colour_of(Health health);

/// Every picture shows health by shape as well as by colour: a dot, a triangle, a diamond or a cross.
void add_mark(Drawing& drawing, Point centre, double radius, Health health, const std::string& tip = {});

/// The marks of the three faults with their names, in a row that starts at `at`. Gives where it ends.
Point add_key_to_faults(Drawing& drawing, Point at);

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

Drawing draw_bars(const ChartFrame& frame, const std::vector<Bar>& bars);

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
Drawing draw_lines(const ChartFrame& frame, const std::vector<Series>& series);

}  // namespace rw::tool::preflight::figures
