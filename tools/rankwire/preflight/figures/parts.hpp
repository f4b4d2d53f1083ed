// What the reports have in common.
#pragma once

#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/report/document.hpp"
#include "util/ranges.hpp"

namespace rw::tool::preflight::figures {

/// "host,gpu,network", or "none".
std::string show_sections(const Diagnosis& diagnosis);

/// Three digits or more, with no exponent: "0.0123", "12.3", "1234".
std::string show_figure(double value);

/// "64MB", "1024x1024x1024" for GEMM, or "8B" for latency.
std::string show_size(const Measurement& measurement);

/// TFLOPS for GEMM, else the bus bandwidth in GB/s.
inline double rate_of(const Measurement& measurement) { return measurement.tflops.value_or(measurement.busbw_gbs); }

std::vector<int> ranks_of(const Measurement& measurement);

void add_notes(report::Document& document, const std::vector<std::string>& notes);
void add_findings(report::Document& document, const Diagnosis& diagnosis);
void add_transports(report::Document& document, const Diagnosis& diagnosis);

/// Adds nothing if the ranks met.
void add_start_failure(report::Document& document, const Diagnosis& diagnosis);

}  // namespace rw::tool::preflight::figures
