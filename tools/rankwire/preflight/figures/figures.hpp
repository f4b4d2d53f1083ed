// What the tests measured, as charts, a heat map and a map of the cables.
#pragma once

#include <map>

#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/figures/charts.hpp"

namespace rw::tool::preflight::figures {

/// The median of `values`, which is not empty, with their range.
Spread spread_of(std::vector<double> values);

/// What the rails that one host sent on, or received on, carried.
struct HostRates {
  std::vector<double> sent_gbs;
  std::vector<double> received_gbs;
  int slow = 0;
  int failed = 0;  ///< Dead, or gave wrong data.
};

std::map<std::string, HostRates> rates_by_host(const std::vector<RailRate>& rails);

/// A line for each case, through the median of its groups. `run` must have measurements.
Drawing draw_against_size(const TestRun& run);

/// Bar charts, by a word that tells them apart in a file's name.
using BarCharts = std::vector<std::pair<std::string, Drawing>>;

/// One across the sizes and, if there are several groups, one across those at the first, middle and last size.
BarCharts bar_charts(const TestRun& run, const Case& one_case, const GroupNames& names);

/// What each node sent, and what it received, in the link scan.
BarCharts bar_charts(const TestRun& run, const std::vector<Node>& nodes);

/// A row for each sender and a column for each receiver. A cell shows the worst rail between the two.
Drawing draw_heat_map(const Diagnosis& diagnosis, const std::vector<RailRate>& rails);

/// Direct cables as a row or a ring of hosts, and switches as bars that hosts hang on. A large cluster takes several
/// drawings, and there is none if no network joins two hosts. `rails` may be empty.
std::vector<Drawing> draw_cables(const plan::Plan& plan, const std::vector<RailRate>& rails);

}  // namespace rw::tool::preflight::figures
