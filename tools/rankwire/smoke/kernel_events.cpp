// Sorts the kernel's log by severity and age. Most Xids are a program's own doing, and an old one may have been mended.
#include <algorithm>
#include <cctype>
#include <charconv>

#include "rankwire/smoke/node_verdict.hpp"

namespace rw::tool::smoke {
namespace {

/// How grave a message is, given in lower case. Empty if it is not of this kind.
using Severity = std::optional<Level>;

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return text.find(phrase) != std::string::npos; });
}

/// "NVRM: Xid (PCI:0000:3b:00): 79, pid=..."
Severity of_xid(std::string_view text) {
  // Those whose immediate action in NVIDIA's catalog is a reset or a reboot; and 48 and 74, whose workflows end in one.
  constexpr std::array<std::uint64_t, 18> kGrave = {46,  48,  62,  64,  74,  79,  95,  109, 110,
                                                    119, 120, 136, 140, 143, 151, 155, 156, 158};
  // A program's faulty kernel or address, and the clean-up after it.
  constexpr std::array<std::uint64_t, 5> kOfPrograms = {13, 31, 43, 45, 68};
  if (mentions(text, {"fallen off the bus"})) return Level::kFail;  // Some drivers give it no number.
  if (mentions(text, {"sxid ("})) return mentions(text, {", fatal"}) ? Level::kFail : Level::kWarn;  // an NVSwitch's
  const std::size_t number = text.find("): ", text.find("nvrm: xid ("));
  if (number == std::string_view::npos)
    return mentions(text, {"rminitadapter failed"}) ? Severity(Level::kWarn) : std::nullopt;
  const std::uint64_t xid = topology::system::leading_number(text.substr(number + 3)).value_or(0);
  if (std::ranges::count(kGrave, xid) > 0) return Level::kFail;
  // NVLink 5's errors say how grave they are, and 154 says which recovery the driver now asks for.
  if (xid >= 144 && xid <= 150) return mentions(text, {"nonfatal", "non-fatal"}) ? Level::kWarn : Level::kFail;
  if (xid == 154) return mentions(text, {"to 0x0 "}) ? std::nullopt : Severity(Level::kFail);
  if (std::ranges::count(kOfPrograms, xid) > 0) return Level::kInfo;
  return mentions(text, {"uncorrectable"}) ? Level::kFail : Level::kWarn;
}

Severity of_amdgpu(std::string_view text) {
  if (!mentions(text, {"amdgpu"})) return std::nullopt;
  const bool is_reset = mentions(text, {"gpu reset", "asic reset"});
  if (is_reset && mentions(text, {"failed"})) return Level::kFail;
  if (mentions(text, {"uncorrectable hardware error", "fatal error during gpu init", "device lost from bus"}) &&
      !mentions(text, {" 0 uncorr"})) {
    return Level::kFail;
  }
  if (mentions(text, {"page fault"})) return Level::kInfo;
  return is_reset || mentions(text, {"*error*", " timeout,"}) ? Severity(Level::kWarn) : std::nullopt;
}

/// "Bank 7: be00000000010090" is all that a host without EDAC says. Bit 61 of that status means uncorrected, and the
/// low bits are those of a memory controller's error.
bool is_uncorrected_bank(std::string_view text) {
  const std::size_t colon = text.find(": ", text.find(" bank "));
  if (colon == std::string_view::npos) return false;
  std::uint64_t status = 0;
  std::from_chars(text.data() + colon + 2, text.data() + text.size(), status, 16);
  return (status >> 61 & 1) != 0 && (status & 0xEF80) == 0x80;
}

/// Each of EDAC, the firmware, AMD's decoder of machine checks and the handler of poisoned pages has its own words.
bool is_uncorrected_memory(std::string_view text) {
  if (mentions(text, {"edac "})) return mentions(text, {" ue "}) && !mentions(text, {" 0 ue "});
  if (mentions(text, {"[hardware error]"})) {
    if (mentions(text, {"event severity: corrected"})) return false;  // Server ECC can mend several bits.
    return is_uncorrected_bank(text) ||
           mentions(text, {"multi-bit ecc", "uncorrected error", "uncorrected, ", "deferred error", "|ue|"}) ||
           (mentions(text, {"section_type: memory error"}) && mentions(text, {"severity: recoverable"}));
  }
  return mentions(text, {"uncorrected hardware memory error", "hardware memory corruption"}) ||
         (mentions(text, {"memory failure: ", "mce 0x"}) && mentions(text, {"recovery", "poisoned", "corrupted page"}));
}

Severity of_host(std::string_view text) {
  if (is_uncorrected_memory(text)) return Level::kFail;
  if (mentions(text, {"[hardware error]", "pcie bus error"})) {
    const bool is_grave =
        mentions(text, {"severity: fatal", "(fatal)", "system fatal error", "machine check exception"});
    return is_grave ? Level::kFail : Level::kWarn;
  }
  if (mentions(text, {"hard lockup"}) && !mentions(text, {"lockup detect"})) return Level::kFail;
  const bool is_trouble = mentions(text, {"soft lockup", "blocked for more than", "page allocation failure"}) ||
                          (mentions(text, {"edac "}) && mentions(text, {" ce "}));
  return is_trouble ? Severity(Level::kWarn) : std::nullopt;
}

/// The firmware reports an error's severity and its kind in separate records, so the later get the first's words.
std::vector<std::string> in_lower_case(const KernelLog& log) {
  std::vector<std::string> texts;
  std::string severity;
  for (const KernelMessage& message : log) {
    std::string& text = texts.emplace_back(message.text);
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
    if (mentions(text, {"event severity: "})) severity = text;
    if (mentions(text, {"section_type: ", "error_type: "})) text += severity;
  }
  return texts;
}

struct Kind {
  const char* rule;
  Severity (*severity_of)(std::string_view);
  Code code;
  const char* remedy;
};

CheckResult check_kind(const Kind& kind, const KernelLog& log, const std::vector<std::string>& texts,
                       double recent_seconds) {
  const KernelMessage* worst = nullptr;
  Level level = Level::kInfo;
  int count = 0;
  for (std::size_t i = 0; i < log.size(); ++i) {
    const KernelMessage& message = log[i];
    Severity severity = kind.severity_of(texts[i]);
    if (message.age_seconds > recent_seconds)
      severity = severity == Level::kFail ? Severity(Level::kWarn) : std::nullopt;
    if (!severity) continue;
    ++count;
    if (*severity < level) continue;
    level = *severity;
    worst = &message;
  }
  if (worst == nullptr) return CheckResult::passed("none is in the kernel's log");
  return {outcome_of(level),
          fmt::format("{:.0f} min ago the kernel logged '{}'{}", worst->age_seconds / 60, worst->text,
                      count > 1 ? fmt::format(", and {} more of the kind", count - 1) : ""),
          kind.code, level == Level::kInfo ? "None is needed: a program caused it." : kind.remedy};
}

}  // namespace

CheckResults check_kernel_log(const KernelLog& log, double recent_seconds) {
  constexpr std::array kKinds = {
      Kind{"xids", of_xid, Code::kGpuXid, "Look the number up in NVIDIA's Xid catalog. Most need a reset of the GPU."},
      Kind{"amdgpu-errors", of_amdgpu, Code::kGpuKernelError, "Read dmesg around that line. If it recurs, reboot."},
      Kind{"host-errors", of_host, Code::kHostKernelError, "Read dmesg around that line, and the BMC's event log."}};
  const std::vector<std::string> texts = in_lower_case(log);
  CheckResults results;
  for (const Kind& kind : kKinds) results.push_back({kind.rule, check_kind(kind, log, texts, recent_seconds)});
  return results;
}

}  // namespace rw::tool::smoke
