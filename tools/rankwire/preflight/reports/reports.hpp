// The reports of a preflight run. All are views of one Diagnosis.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/report/document.hpp"
#include "rankwire/report/exports.hpp"

namespace rw::tool::preflight::reports {

using report::Bullets, report::Caption, report::Document, report::Heading, report::Note, report::Paragraph,
    report::Table;

/// <name>.md
Document info_report(const Diagnosis& diagnosis);

/// <name>_perf.md. Given the name, it has bar charts, whose files are named after it.
Document perf_report(const Diagnosis& diagnosis, const std::optional<std::string>& plot_name = {});

/// The verdict, the faults and the pictures, with which the HTML page and the PDFs open.
Document overview_report(const Diagnosis& diagnosis, const std::string& name);

/// <name>.html
std::string html_report(const Diagnosis& diagnosis, const std::string& name);

/// <name>.json
std::string json_report(const Diagnosis& diagnosis);

/// For --prometheus and --junit.
report::RunSummary run_summary(const Diagnosis& diagnosis);

/// The few lines that end a run on the terminal.
Document verdict_report(const Diagnosis& diagnosis);

/// Each warning and failure with its remedy, then each host's status in the form that scripts for Primus read.
std::vector<std::string> status_lines(const Diagnosis& diagnosis);

std::string host_status_line(const Diagnosis& diagnosis, const std::string& host);

/// One line for the measurements that all groups made at one size.
std::string progress_line(const TestRun& run, std::span<const Measurement> groups);

// What the reports have in common.

/// "host,gpu,network", or "none".
std::string show_sections(const Diagnosis& diagnosis);

void add_notes(Document& document, const std::vector<std::string>& notes);
void add_findings(Document& document, const Diagnosis& diagnosis);
void add_transports(Document& document, const Diagnosis& diagnosis);

/// Adds nothing if the ranks met.
void add_start_failure(Document& document, const Diagnosis& diagnosis);

}  // namespace rw::tool::preflight::reports
