#include "rankwire/model/node_marks.hpp"

#include <map>
#include <utility>

#include "rankwire/model/node_choice.hpp"

namespace rw::tool {
namespace {

constexpr const char* kPreflightSubject = "preflight";
constexpr const char* kTestsSubject = "with tests";
constexpr const char* kGpuSubject = "on the GPUs";
constexpr const char* kStartSubject = "starting the GPUs";
constexpr const char* kSpeedSubject = "at full speed";
constexpr const char* kBaselineSubject = "against a baseline";

struct Record {
  Subjects passed = {kPreflightSubject, kSpeedSubject};
  Subjects failed = {kPreflightSubject};
  bool has_failed = false;
};

using Records = std::map<std::string, Record>;

void note_checks(const Diagnosis& diagnosis, Records& records) {
  for (const Check& check : diagnosis.checks) {
    if (check.sums_up) continue;
    Record& record = records[check.host];
    if (check.outcome == Outcome::kFailed) record.failed.insert(check.name);
    if (check.outcome == Outcome::kPassed || check.outcome == Outcome::kWarned) record.passed.insert(check.name);
  }
}

void note_test(const Diagnosis& diagnosis, const TestRun& run, Records& records) {
  const std::string token(run.test->token);
  const auto fail = [&](Record& record) {
    record.failed.insert(token);
    if (diagnosis.on_gpus && run.test->scope != Scope::kRails) record.failed.insert(kGpuSubject);
  };
  const auto note = [&](const std::string& host, const auto& rate, bool is_broken) {
    Record& record = records[host];
    if (run.is_complete) record.passed.insert({token, kTestsSubject});
    if (rate.baseline) record.passed.insert(kBaselineSubject);
    const bool is_too_slow = diagnosis.strict && rate.is_slow();
    if (is_broken || rate.wrong > 0 || is_too_slow) fail(record);
    if (is_too_slow && rate.retest->against_baseline) record.failed.insert(kBaselineSubject);
  };
  for (const Measurement& measurement : run.measurements) {
    for (const std::string& host : measurement.hosts) note(host, measurement, false);
  }
  for (const RailRate& rail : run.rails) {
    for (const std::string& host : {rail.from, rail.to}) note(host, rail, !rail.fault.empty() && !rail.is_excluded);
  }
  if (run.is_complete || run.outcome == Outcome::kSkipped) return;
  for (const Finding& incident : diagnosis.incidents) {
    for (const std::string& host : incident.hosts) fail(records[host]);
  }
}

void note_finding(const Diagnosis& diagnosis, const Finding& finding, Record& record) {
  const bool is_slowness = finding.spec().breaks == Requirement::kFullSpeed;
  if (is_slowness) record.passed.erase(kSpeedSubject);
  if (finding.level != Level::kFail) return;
  record.has_failed = true;
  if (is_slowness) record.failed.insert(kSpeedSubject);
  if (finding.is(Code::kSlowLink, Code::kSlowRail)) record.failed.insert("link-scan");
  if (finding.is(Code::kDeadLink, Code::kMeetingUnreachable, Code::kMissingRank)) record.failed.insert(kPeersSubject);
  if (finding.is(Code::kUnusableGpu)) record.failed.insert(kStartSubject);
  if (finding.is(Code::kGpuPathFailed, Code::kUnusableGpu) && !diagnosis.tests.empty())
    record.failed.insert(kGpuSubject);
  if (finding.is(Code::kJobFailed, Code::kDeadRank, Code::kStalledRank) && !diagnosis.tests.empty()) {
    record.failed.insert(kTestsSubject);
    if (diagnosis.on_gpus) record.failed.insert(kGpuSubject);
  }
  if (finding.is(Code::kDriverHung) && diagnosis.checks.empty()) record.failed.insert(kGpuSubject);
  if (finding.is(Code::kLostGpu)) record.failed.insert("gpu-presence");
}

/// A run that is shown other GPUs, or fewer, must not undo a failure. So it names its own, where they can be told.
void note_gpus(const GpuUse& use, Record& record) {
  const auto name = [](Subjects& subjects, const char* verb, const std::set<std::string>& gpus) {
    for (const std::string& gpu : gpus) subjects.insert(fmt::format("{} GPU {}", verb, gpu));
  };
  if (use.has_started) {
    record.passed.insert(kStartSubject);
    name(record.passed, "starting", use.shown);
  }
  name(record.passed, "on", use.tested);
  if (use.tested != use.shown) record.passed.erase(kGpuSubject);
  if (use.shown.empty()) return;
  if (record.failed.erase(kStartSubject) > 0) name(record.failed, "starting", use.shown);
  if (record.failed.erase(kGpuSubject) > 0) name(record.failed, "on", use.tested.empty() ? use.shown : use.tested);
}

}  // namespace

NodeMarks mark_nodes(const Diagnosis& diagnosis, const GpuUses& gpus) {
  Records records;
  note_checks(diagnosis, records);
  for (const TestRun& run : diagnosis.tests) note_test(diagnosis, run, records);
  const std::set<std::string> left_out = hosts_to_leave_out(diagnosis);
  for (const Finding& finding : diagnosis.findings) {
    for (const std::string& host : hosts_at_fault(diagnosis, finding)) {
      const bool is_avoided = finding.level == Level::kFail && !left_out.contains(host);
      if (!is_avoided) note_finding(diagnosis, finding, records[host]);
    }
  }

  const bool any_can_pass = clears_nodes(diagnosis);
  NodeMarks marks;
  for (const Node& node : diagnosis.nodes) {
    // The lists go back to the launcher, whose name for a host need not be the host's own.
    const bool is_known = !node.ranks.empty() && node.ranks.front() < std::ssize(diagnosis.expected_hosts);
    const std::string& name = is_known ? diagnosis.expected_hosts[node.ranks.front()] : node.host.name;
    Record& record = records[node.host.name];
    if (diagnosis.on_gpus) record.passed.insert({kGpuSubject, "gpu-presence"});
    if (const auto use = gpus.find(node.host.name); use != gpus.end()) note_gpus(use->second, record);
    if (diagnosis.nodes.size() > 1) record.passed.insert(kPeersSubject);
    if (std::ssize(node.ranks) == diagnosis.world_size) record.failed.erase(kPeersSubject);
    if (std::exchange(record.has_failed, false)) {
      marks.failing.push_back({name, record.failed});
    } else if (any_can_pass) {
      marks.passing.push_back({name, record.passed});
    }
  }
  for (const auto& [host, record] : records) {
    if (record.has_failed) marks.failing.push_back({host, record.failed});
  }
  std::ranges::sort(marks.failing, {}, &NodeMark::host);
  return marks;
}

}  // namespace rw::tool
