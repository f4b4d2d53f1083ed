// From measurements and errors to findings. Pure, so every rank that holds the same data reaches the same verdict.
#pragma once

#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::preflight::analysis {

/// Replaces the checks and findings with those that the facts, links, tests and incidents now warrant.
void judge(Diagnosis& diagnosis);

/// Sets the outcome of a test that has reached its end.
void judge_run(TestRun& run, bool strict);

/// The job was asked only for tests, and all of them were skipped.
bool nothing_ran(const Diagnosis& diagnosis);

}  // namespace rw::tool::preflight::analysis
