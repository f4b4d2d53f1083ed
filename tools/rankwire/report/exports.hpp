// A run's verdict for other programs: JSON on standard output, Prometheus's metrics, and JUnit's XML for a CI system.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "util/status.hpp"

namespace rw::tool::report {

/// A gauge. Its name follows "rankwire_", and its unit is a base unit, as Prometheus asks.
struct Metric {
  std::string_view name;
  std::string_view help;

  auto operator<=>(const Metric&) const = default;
};

using Labels = std::map<std::string_view, std::string>;
using Gauges = std::map<Metric, std::map<Labels, double>>;

inline constexpr Metric kBusBandwidth = {"bus_bandwidth_bytes_per_second",
                                         "Of the slowest group of ranks, at the largest size."};
inline constexpr Metric kGemmRate = {"gemm_flops", "Of the slowest processor of the host, at the largest size."};

struct TestSummary {
  std::string name;
  Outcome outcome = Outcome::kUnknown;
  std::string detail;
  double seconds = 0;
};

/// What preflight and smoke have in common.
struct RunSummary {
  std::string command;
  bool passed = false;
  std::map<std::string, bool> nodes = {};  ///< Whether each may be used.
  std::vector<Finding> findings = {};
  std::vector<Check> checks = {};
  std::vector<TestSummary> tests = {};
  Gauges gauges = {};

  /// Of several rates with the same labels, the lowest stands.
  void add_rate(const Metric& metric, Labels labels, double rate);
};

void count_findings(const std::vector<Finding>& findings, const Labels& labels, Gauges& gauges);

/// With the time of the run.
std::string gauges_text(std::string_view command, Gauges gauges);

std::string prometheus_text(RunSummary summary);
std::string junit_xml(const RunSummary& summary);

struct Exports {
  bool json = false;
  std::optional<std::string> prometheus;
  std::optional<std::string> junit;

  std::vector<std::string> files() const;

  /// Fails now if a file could not be written later, or is one of the run's `other_outputs`.
  Status prepare(std::vector<std::string> other_outputs) const;

  /// So that an earlier run's verdict cannot be taken for this one's.
  void retire() const;

  Status write(const RunSummary& summary) const;
};

}  // namespace rw::tool::report
