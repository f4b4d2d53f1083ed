#include "rankwire/preflight/figures/charts.hpp"

#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "rankwire/preflight/figures/cases.hpp"

namespace rw::tool::preflight::figures {
namespace {

constexpr double kWidth = 560;
constexpr double kLeft = 62;
constexpr double kRight = kWidth - 16;
constexpr double kTop = 40;
constexpr double kFloor = 250;
constexpr double kSmallType = 10;

/// Neither amber nor red, which mean faults.
constexpr std::array<Colour, 6> kSeriesColours = {kBlue, 0x009E73, 0x7B4FB5, 0x56B4E9, 0x52606D, 0xCC79A7};

/// 1, 2 or 5 times a power of ten.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

/// The axes of one chart, and the key that grows below them.
class Chart {
 public:
  Chart(const ChartFrame& frame, double highest) : frame_(frame), drawing_{frame.title, {}} {
    highest = std::max(highest, frame.limit ? frame.limit->gbs : 0) * 1.06;
    if (!std::isnormal(highest)) highest = 1;
    const double step = round_step(highest / 6);
    const int steps = static_cast<int>(std::ceil(highest / step));
    top_ = steps * step;
    add(Label{{10, 16}, frame.title, 13, Anchor::kStart, kInk, true});
    add(Label{{14, (kTop + kFloor) / 2}, frame.y_title, 11, Anchor::kMiddle, kMuted, false, -90});
    for (int i = 0; i <= steps; ++i) {
      const double y = y_of(i * step);
      add(Polyline{{{kLeft, y}, {kRight, y}}, i == 0 ? pen(kMuted) : pen(kFaint, 0.6)});
      add(Label{{kLeft - 6, y}, fmt::format("{:g}", i * step), kSmallType, Anchor::kEnd, kMuted});
    }
  }

  void add(report::Primitive shape) { drawing_.add(std::move(shape)); }
  double y_of(double value) const { return kFloor - (std::isfinite(value) ? value / top_ : 0) * (kFloor - kTop); }

  /// From left to right. A name that would touch the one before is left out.
  void add_ticks(const std::map<double, std::string>& names) {
    double free_from = 0;
    for (const auto& [x, name] : names) {
      const double half = room_for(name, kSmallType) / 2;
      if (x - half < free_from || x + half > kWidth) continue;
      free_from = x + half + (names.size() > 16 ? 22 : 3);
      add(Polyline{{{x, kFloor}, {x, kFloor + 4}}, pen(kMuted)});
      add(Label{{x, kFloor + 13}, name, kSmallType, Anchor::kMiddle, kMuted});
    }
    add(Label{{(kLeft + kRight) / 2, kFloor + 31}, frame_.x_title, 11, Anchor::kMiddle, kMuted});
  }

  void add_range(double x, const Spread& spread, Colour colour, double cap = 3) {
    if (y_of(spread.least) - y_of(spread.most) < 2) return;
    add(Polyline{{{x, y_of(spread.least)}, {x, y_of(spread.most)}}, pen(colour)});
    for (const double end : {spread.least, spread.most})
      add(Polyline{{{x - cap, y_of(end)}, {x + cap, y_of(end)}}, pen(colour)});
  }

  /// It is drawn last, over its neighbours.
  void mark_fault(Point at, Health health) {
    if (health != Health::kSound) faults_.emplace_back(at, health);
  }

  /// Gives the middle of the room for its symbol.
  Point add_to_key(const std::string& name) {
    const double width = 40 + room_for(name, 11);
    if (key_.x + width > kWidth && key_.x > kKeyLeft) key_ = {kKeyLeft, key_.y + 17};
    add(Label{key_ + Point{27, 0}, name, 11 * std::min(1.0, (kWidth - kKeyLeft) / width)});
    return std::exchange(key_, key_ + Point{width, 0}) + Point{11, 0};
  }

  Drawing finish() && {
    std::set<Health> shown;
    for (const auto& [at, health] : faults_) {
      add_mark(drawing_, at, 5.5, health);
      if (shown.insert(health).second) add_mark(drawing_, add_to_key(name_of(health)), 5.5, health);
    }
    if (const auto& limit = frame_.limit) {
      const Paint dashes = pen(kInk, 1.3, true);
      add(Polyline{{{kLeft, y_of(limit->gbs)}, {kRight, y_of(limit->gbs)}}, dashes});
      const Point at = add_to_key(fmt::format("limit, {}: {}", show_gbs(limit->gbs), limit->source));
      add(Polyline{{at - Point{10, 0}, at + Point{10, 0}}, dashes});
    }
    drawing_.size = {kWidth, key_.y + 14};
    return std::move(drawing_);
  }

 private:
  static constexpr double kKeyLeft = 10;

  const ChartFrame& frame_;
  Drawing drawing_;
  double top_ = 1;
  Point key_ = {kKeyLeft, kFloor + 52};
  std::vector<std::pair<Point, Health>> faults_;
};

/// Each series has its own outline, as well as its own colour.
report::Primitive series_symbol(std::size_t index, Point at, std::string tip = {}) {
  const Colour colour = kSeriesColours.at(index % kSeriesColours.size());
  const Paint paint = {index / 3 % 2 == 0 ? colour : kPaper, colour, 1.3};
  if (index % 3 == 0) return Circle{at, 3, paint, std::move(tip)};
  if (index % 3 == 1) return Box{at - Point{2.7, 2.7}, {5.4, 5.4}, paint, std::move(tip)};
  return Polyline{{at + Point{0, -3.5}, at + Point{3.3, 2.5}, at + Point{-3.3, 2.5}}, paint, std::move(tip)};
}

}  // namespace

Colour colour_of(Health health) {
  return std::array{kBlue, report::kAmber, report::kRed, report::kRed}.at(static_cast<std::size_t>(health));
}

void add_mark(Drawing& drawing, Point centre, double radius, Health health, const std::string& tip) {
  const auto at = [&](double x, double y) { return centre + Point{x, y} * radius; };
  const Paint paint = {colour_of(health), kInk, radius / 7};
  switch (health) {
    case Health::kSound: drawing.add(Circle{centre, radius * 0.6, {kBlue}, tip}); break;
    case Health::kSlow: drawing.add(Polyline{{at(-1, -0.8), at(1, -0.8), at(0, 1)}, paint, tip}); break;
    case Health::kWrong: drawing.add(Polyline{{at(-1, 0), at(0, -1), at(1, 0), at(0, 1)}, paint, tip}); break;
    case Health::kDead:
      drawing.add(Box{at(-0.9, -0.9), Point{1.8, 1.8} * radius, {report::kRed}, tip});
      for (const double side : {-0.55, 0.55})
        drawing.add(Polyline{{at(side, -0.55), at(-side, 0.55)}, pen(kPaper, radius / 3.5), tip});
  }
}

Point add_key_to_faults(Drawing& drawing, Point at) {
  for (const Health health : {Health::kSlow, Health::kWrong, Health::kDead}) {
    add_mark(drawing, at + Point{7, 0}, 7, health);
    drawing.add(Label{at + Point{19, 0}, name_of(health), 11});
    at.x += 33 + room_for(name_of(health), 11);
  }
  return at;
}

Drawing draw_bars(const ChartFrame& frame, const std::vector<Bar>& bars) {
  double highest = 0;
  for (const Bar& bar : bars) highest = std::max(highest, bar.spread.most);
  Chart chart(frame, highest);
  const double pitch = (kRight - kLeft) / static_cast<double>(bars.size());
  const double width = pitch < 4 ? pitch : std::min(pitch * 0.75, 56.0);
  std::map<double, std::string> names;
  for (const auto& [name, spread] : bars) {
    const double x = kLeft + (static_cast<double>(names.size()) + 0.5) * pitch;
    const double y = chart.y_of(spread.value);
    const bool stands_alone = spread.least == spread.most;
    names[x] = name;
    chart.add(Box{{x - width / 2, y},
                  {width, kFloor - y},
                  {stands_alone && spread.health != Health::kSound ? colour_of(spread.health) : 0x6FA8D6}});
    chart.add_range(x, spread, kMuted, std::min(width / 4, 3.0));
    chart.mark_fault({x, chart.y_of(spread.least)}, spread.health);
    const std::string figure = show_figure(spread.value);
    if (room_for(figure, kSmallType) > pitch) continue;
    // At the foot of the bar, where neither the limit nor a mark can cross it.
    chart.add(
        Label{{x, kFloor - y > 24 ? kFloor - 9 : chart.y_of(spread.most) - 12}, figure, kSmallType, Anchor::kMiddle});
  }
  chart.add_ticks(names);
  return std::move(chart).finish();
}

Drawing draw_lines(const ChartFrame& frame, const std::vector<Series>& series) {
  double highest = 0;
  std::map<std::uint64_t, std::string> sizes;
  for (const Series& each : series) {
    for (const Series::Sample& sample : each.samples) {
      highest = std::max(highest, sample.spread.most);
      sizes[sample.size] = sample.size_name;
    }
  }
  Chart chart(frame, highest);
  const auto x_of = [&](std::uint64_t size) {
    const auto place = [](std::uint64_t any) { return std::log2(std::max<double>(static_cast<double>(any), 0.5)); };
    const double span = place(sizes.rbegin()->first) - place(sizes.begin()->first);
    return std::lerp(kLeft + 20, kRight - 20, span > 0 ? (place(size) - place(sizes.begin()->first)) / span : 0.5);
  };
  std::map<double, std::string> names;
  for (const auto& [size, name] : sizes) names[x_of(size)] = name;
  chart.add_ticks(names);

  for (std::size_t index = 0; index < series.size(); ++index) {
    const auto& [name, samples] = series[index];
    const Colour colour = kSeriesColours.at(index % kSeriesColours.size());
    Polyline line = {{}, pen(colour, 1.6)};
    for (const Series::Sample& sample : samples)
      line.points.push_back({x_of(sample.size), chart.y_of(sample.spread.value)});
    chart.add(line);
    for (const auto& [size, size_name, spread] : samples) {
      chart.add_range(x_of(size), spread, colour);
      chart.add(series_symbol(index, {x_of(size), chart.y_of(spread.value)},
                              fmt::format("{} at {}: {} ({} to {})", name, size_name, show_figure(spread.value),
                                          show_figure(spread.least), show_figure(spread.most))));
      chart.mark_fault({x_of(size), chart.y_of(spread.least)}, spread.health);
    }
    const Point at = chart.add_to_key(name);
    chart.add(Polyline{{at - Point{10, 0}, at + Point{10, 0}}, line.paint});
    chart.add(series_symbol(index, at));
  }
  return std::move(chart).finish();
}

}  // namespace rw::tool::preflight::figures
