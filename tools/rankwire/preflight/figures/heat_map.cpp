
#include <fmt/format.h>

#include <cmath>
#include <map>
#include <set>

#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/figures/figures.hpp"

namespace rw::tool::preflight::figures {
namespace {

constexpr double kGridWidth = 1024;
constexpr double kMinCellWithText = 34;
constexpr double kMinCellWithTip = 24;
constexpr double kKeyHeight = 50;

/// From pale to deep blue. Even the palest is far from the white of a pair that was not measured.
Colour shade(double share) {
  constexpr Colour kPale = 0xD3E5F5;
  constexpr Colour kDeep = 0x14508C;
  Colour colour = 0;
  for (const int shift : {16, 8, 0}) {
    colour |= static_cast<Colour>(std::lerp(kPale >> shift & 255, kDeep >> shift & 255, std::clamp(share, 0.0, 1.0)))
              << shift;
  }
  return colour;
}

class HeatMap {
 public:
  HeatMap(const std::vector<Node>& nodes, const std::vector<RailRate>& rails) {
    for (const Node& node : nodes) index_of(node.host.name);
    const auto badness = [](const RailRate& rail) { return std::pair{health_of(rail), -rail.best_gbs()}; };
    for (const RailRate& rail : rails) {
      if (rail.from == rail.to) continue;
      Cell& cell = cells_[{index_of(rail.from), index_of(rail.to)}];
      if (cell.worst == nullptr || badness(rail) > badness(*cell.worst)) cell.worst = &rail;
      (health_of(rail) == Health::kDead ? cell.dead : cell.alive).emplace(rail.from_port, rail.to_port);
    }
    for (const auto& [place, cell] : cells_) fastest_ = std::max(fastest_, cell.worst->best_gbs());
    cell_ = std::clamp(std::floor(kGridWidth / std::max<double>(names_.size(), 1)), 1.0, 96.0);
    name_size_ = std::clamp(cell_ - 0.5, 7.5, 12.0);
    for (const std::string& name : names_) name_room_ = std::max(name_room_, room_for(name, name_size_));
    origin_ = {name_room_ + 34, kKeyHeight + 30 + (has_level_names() ? name_size_ : name_room_)};
  }

  Drawing draw() && {
    const double side = cell_ * names_.size();
    drawing_.size = {std::max(origin_.x + side + 10, 640.0), origin_.y + side + 10};
    add_key();
    add_names(side);
    for (int row = 0; row < std::ssize(names_); ++row) {
      drawing_.add(Box{corner({row, row}), {cell_, cell_}, {kTint}});
      for (int column = 0; column < std::ssize(names_) && cell_ >= kMinCellWithText; ++column) {
        if (row != column && !cells_.contains({row, column})) add_text({row, column}, "–", kMuted);
      }
    }
    drawing_.add(Box{origin_, {side, side}, pen(kFaint)});
    for (const auto& [place, cell] : cells_) add_cell(place, cell);
    // Last, since a mark may overlap its neighbours.
    for (const auto& [place, cell] : cells_) add_fault(place, *cell.worst);
    return std::move(drawing_);
  }

 private:
  using Place = std::pair<int, int>;  ///< The sender and the receiver.

  struct Cell {
    const RailRate* worst = nullptr;
    std::set<std::pair<std::string, std::string>> dead;  ///< By their ports, as is the next.
    std::set<std::pair<std::string, std::string>> alive;

    std::string deaths() const {
      auto all = alive;
      all.insert(dead.begin(), dead.end());
      return all.size() == dead.size() ? "dead" : fmt::format("{}/{} dead", dead.size(), all.size());
    }
  };

  int index_of(const std::string& host) {
    const auto [entry, is_new] = indices_.try_emplace(host, static_cast<int>(names_.size()));
    if (is_new) names_.push_back(report::short_name(host));
    return entry->second;
  }

  /// Small cells stay pale, or the marks of faults would be lost among them.
  double depth() const { return cell_ >= kMinCellWithText ? 1 : 0.5; }
  bool has_level_names() const { return name_room_ <= cell_ - 2; }
  Point corner(Place place) const { return origin_ + Point{place.second * cell_, place.first * cell_}; }
  Point centre(Place place) const { return corner(place) + Point{cell_, cell_} * 0.5; }

  void add_text(Place place, std::string text, Colour colour, double lower = 0) {
    const double size = std::min({cell_ / 3.4, 13.0, (cell_ - 2) / room_for(text, 1)});
    drawing_.add(Label{centre(place) + Point{0, lower}, std::move(text), size, Anchor::kMiddle, colour});
  }

  void add_key() {
    constexpr int kSteps = 16;
    for (int step = 0; step < kSteps; ++step) {
      drawing_.add(Box{{10.0 + 10 * step, 10}, {10.5, 14}, {shade(depth() * step / (kSteps - 1.0))}});
    }
    drawing_.add(Label{{10, 34}, "0", 11});
    drawing_.add(Label{{10 + 10 * kSteps, 34}, show_gbs(fastest_), 11, Anchor::kEnd});
    const Point next = add_key_to_faults(drawing_, {200, 17});
    drawing_.add(Box{next - Point{0, 7}, {14, 14}, {kPaper, kFaint}});
    if (cell_ >= kMinCellWithText) drawing_.add(Label{next + Point{7, 0}, "–", 11, Anchor::kMiddle, kMuted});
    drawing_.add(Label{next + Point{19, 0}, "not measured", 11});
  }

  void add_names(double side) {
    drawing_.add(Label{{origin_.x + side / 2, kKeyHeight + 8}, "receiver", 11, Anchor::kMiddle, kMuted});
    drawing_.add(Label{{12, origin_.y + side / 2}, "sender", 11, Anchor::kMiddle, kMuted, false, -90});
    const int step = static_cast<int>(std::ceil(name_size_ / cell_));
    for (int i = 0; i < std::ssize(names_); i += step) {
      const Point middle = centre({i, i});
      drawing_.add(Label{{origin_.x - 6, middle.y}, names_[i], name_size_, Anchor::kEnd});
      drawing_.add(has_level_names()
                       ? Label{{middle.x, origin_.y - 11}, names_[i], name_size_, Anchor::kMiddle}
                       : Label{{middle.x, origin_.y - 6}, names_[i], name_size_, Anchor::kStart, kInk, false, -90});
    }
  }

  void add_cell(Place place, const Cell& cell) {
    const RailRate& rail = *cell.worst;
    const Health health = health_of(rail);
    const double share = fastest_ > 0 ? rail.best_gbs() / fastest_ : 0;
    const Colour fill = health == Health::kSound  ? shade(depth() * share)
                        : health == Health::kSlow ? 0xFDE9C4
                                                  : 0xF9D6D5;
    const double gap = cell_ >= 12 ? 1 : 0;
    drawing_.add(
        Box{corner(place), {cell_ - gap, cell_ - gap}, {fill}, cell_ >= kMinCellWithTip ? describe(rail) : ""});
    if (cell_ < kMinCellWithText) return;
    if (health == Health::kSound) {
      add_text(place, show_figure(rail.best_gbs()), share > 0.6 ? kPaper : kInk);
    } else {
      add_text(place,
               health == Health::kSlow   ? show_figure(rail.best_gbs())
               : health == Health::kDead ? cell.deaths()
                                         : "wrong",
               kInk, cell_ / 4.5);
    }
  }

  void add_fault(Place place, const RailRate& rail) {
    if (health_of(rail) == Health::kSound) return;
    const bool has_text = cell_ >= kMinCellWithText;
    add_mark(drawing_, centre(place) - Point{0, has_text ? cell_ / 6 : 0},
             has_text ? cell_ / 6 : std::max(cell_ / 2.6, 5.0), health_of(rail), describe(rail));
  }

  std::map<std::string, int> indices_;
  std::vector<std::string> names_;
  std::map<Place, Cell> cells_;
  double fastest_ = 0;
  double cell_ = 0;
  double name_size_ = 0;
  double name_room_ = 0;
  Point origin_;
  Drawing drawing_ = {"The rate from each node to each other", {}};
};

}  // namespace

Drawing draw_heat_map(const Diagnosis& diagnosis, const std::vector<RailRate>& rails) {
  return HeatMap(diagnosis.nodes, rails).draw();
}

}  // namespace rw::tool::preflight::figures
