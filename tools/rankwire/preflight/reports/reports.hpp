// The reports of a preflight run. All are views of one Diagnosis.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/report/document.hpp"

namespace rw::tool::preflight::reports {

/// <name>.md
report::Document info_report(const Diagnosis& diagnosis);

/// <name>_perf.md. Given the name, it has bar charts, whose files are named after it.
report::Document perf_report(const Diagnosis& diagnosis, const std::optional<std::string>& plot_name = {});

/// <name>.html
std::string html_report(const Diagnosis& diagnosis, const std::string& name);

/// <name>.json
std::string json_report(const Diagnosis& diagnosis);

/// The few lines that end a run on the terminal.
report::Document verdict_report(const Diagnosis& diagnosis);

/// Each warning and failure with its remedy, then each host's status in the form that scripts for Primus read.
std::vector<std::string> status_lines(const Diagnosis& diagnosis);

std::string host_status_line(const Diagnosis& diagnosis, const std::string& host);

/// One line for the measurements that all groups made at one size.
std::string progress_line(const TestRun& run, std::span<const Measurement> groups);

}  // namespace rw::tool::preflight::reports
