#include "rankwire/preflight/perf/config.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "rankwire/model/units.hpp"
#include "util/text.hpp"

namespace rw::tool::preflight::perf {
namespace {

using Numbers = std::vector<std::uint64_t>;

constexpr double kSecondsPerTest = 10;
constexpr double kQuickSecondsPerTest = 3;

/// A test of the whole job has one group, where the others have up to three sizes of them.
constexpr double kShareOfWholeJobTest = 0.3;

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// The names of the flags that were given, joined by commas.
std::string names_given(std::initializer_list<std::pair<const char*, bool>> flags) {
  std::vector<const char*> names;
  for (const auto& [name, given] : flags) {
    if (given) names.push_back(name);
  }
  return listed(names, ",");
}

Result<std::vector<const PerfTest*>> select_tests(const PreflightFlags& flags) {
  const std::string list = lower_case(flags.tests.value_or(""));
  const std::vector<std::string_view> tokens = split(list, ',');
  if (tokens.empty() && !trim(list).empty()) {
    return invalid_argument("--tests: no tokens. Valid tokens: {}", valid_test_tokens());
  }
  for (const std::string_view token : tokens) {
    if (token != "all" && !has(kPerfTests, token, &PerfTest::token)) {
      return invalid_argument("--tests: unknown token '{}'. Valid tokens: {}", token, valid_test_tokens());
    }
  }

  std::vector<const PerfTest*> tests;
  for (const PerfTest& test : kPerfTests) {
    if (flags.no_split_nodes_subgroup && test.is_one_way()) continue;
    if (tokens.empty() ? test.quick || !flags.quick : has(tokens, test.token) || has(tokens, "all"))
      tests.push_back(&test);
  }
  if (tests.empty()) return invalid_argument("--no-split-nodes-subgroup drops inter-p2p, the only test selected");
  return tests;
}

/// Sorted, without repeats. `word` is an item that may stand among the numbers, for kAllNodes.
Result<Numbers> parse_list(const char* flag, const std::optional<std::string>& text, bool must_have_items,
                           std::string_view word = {}) {
  if (!text) return Numbers();
  const std::vector<std::string_view> items = split(*text, ',');
  if (items.empty() && must_have_items) return invalid_argument("{}: the list is empty", flag);
  std::set<std::uint64_t> numbers;
  for (const std::string_view item : items) {
    if (lower_case(item) == word) {
      numbers.insert(kAllNodes);
      continue;
    }
    const auto number = parse_number<int>(item);
    if (!number) return invalid_argument("{}: values must be whole numbers below 2^31 (got '{}')", flag, item);
    if (*number <= 0) return invalid_argument("{}: values must be positive (got {})", flag, *number);
    numbers.insert(*number);
  }
  return Numbers(numbers.begin(), numbers.end());
}

Result<PerfConfig> resolve_perf(const PreflightFlags& flags) {
  PerfConfig config;
  config.quick = flags.quick;
  config.repeats = flags.quick ? measure::Repeats{5, 20} : measure::Repeats{10, 50};
  config.seconds_per_test = flags.quick ? kQuickSecondsPerTest : kSecondsPerTest;
  RW_ASSIGN(config.tests, select_tests(flags));

  // A malformed list is always an error. An empty one matters only to a selected test that has nothing to fall back on.
  const bool intra = has(config.tests, Scope::kIntraNode, &PerfTest::scope);
  const bool inter = has(config.tests, Scope::kInterNode, &PerfTest::scope);
  const bool ring = std::ranges::any_of(config.tests, &PerfTest::is_ring);
  RW_ASSIGN(const Numbers intra_sizes, parse_list("--intra-comm-sizes-mb", flags.intra_comm_sizes_mb, false));
  RW_ASSIGN(const Numbers inter_sizes, parse_list("--inter-comm-sizes-mb", flags.inter_comm_sizes_mb, false));
  const bool shared_is_used = (intra && intra_sizes.empty()) ||
                              ((inter || has(config.tests, Scope::kJob, &PerfTest::scope)) && inter_sizes.empty());
  RW_ASSIGN(const Numbers shared_sizes, parse_list("--comm-sizes-mb", flags.comm_sizes_mb, shared_is_used));
  RW_ASSIGN(const Numbers ring_sizes, parse_list("--ring-p2p-sizes-mb", flags.ring_p2p_sizes_mb, ring));
  RW_ASSIGN(config.intra_groups, parse_list("--intra-group-sizes", flags.intra_group_sizes, intra));
  const bool has_groups = std::ranges::any_of(config.tests, [](const PerfTest* test) {
    return test->scope == Scope::kInterNode && test->collective != TimedCollective::kSendRecv;
  });
  RW_ASSIGN(config.inter_groups, parse_list("--inter-group-sizes", flags.inter_group_sizes, has_groups, "all"));
  if (config.inter_groups.empty() && !flags.quick) config.inter_groups = {2, 4, kAllNodes};
  if (config.inter_groups.empty() || flags.no_split_nodes_subgroup) config.inter_groups = {kAllNodes};

  const auto given_or = [](const Numbers& given, const Sizes& usual) {
    return given.empty() ? usual : Sizes{given, true};
  };
  const Sizes shared =
      given_or(shared_sizes, {flags.quick ? Numbers{64, 1024} : Numbers{2, 4, 8, 16, 32, 64, 128, 256, 512, 1024}});
  config.intra_sizes = given_or(intra_sizes, shared);
  config.inter_sizes = given_or(inter_sizes, shared);
  config.ring_sizes = given_or(ring_sizes, {{10, 20, 40, 80, 160}});

  config.cleanup_delay_seconds = flags.comm_cleanup_delay_sec.value_or(config.cleanup_delay_seconds);
  if (!(config.cleanup_delay_seconds <= 3600)) {
    return invalid_argument("--comm-cleanup-delay-sec: it must be at most 3600 (got {})", config.cleanup_delay_seconds);
  }
  config.cleanup_delay_seconds = std::max(config.cleanup_delay_seconds, 0.0);
  return config;
}

void warn_of_perf_flags(const PreflightFlags& flags, std::vector<std::string>& warnings) {
  const std::string inert = names_given({{"--comm-sizes-mb", flags.comm_sizes_mb.has_value()},
                                         {"--intra-comm-sizes-mb", flags.intra_comm_sizes_mb.has_value()},
                                         {"--inter-comm-sizes-mb", flags.inter_comm_sizes_mb.has_value()},
                                         {"--intra-group-sizes", flags.intra_group_sizes.has_value()},
                                         {"--inter-group-sizes", flags.inter_group_sizes.has_value()},
                                         {"--ring-p2p-sizes-mb", flags.ring_p2p_sizes_mb.has_value()},
                                         {"--backend", flags.backend.has_value()},
                                         {"--plot", flags.plot},
                                         {"--no-split-nodes-subgroup", flags.no_split_nodes_subgroup}});
  if (inert.empty()) return;
  warnings.push_back(inert + " have no effect in info-only mode (no --perf-test/--tests/--quick).");
}

}  // namespace

const Sizes& PerfConfig::sizes_for(const PerfTest& test, std::size_t nodes) const {
  if (test.is_ring()) return ring_sizes;
  return test.scope == Scope::kIntraNode || nodes == 1 ? intra_sizes : inter_sizes;
}

double PerfConfig::seconds_for(const PerfTest& test) const {
  return seconds_per_test * (test.scope == Scope::kJob ? kShareOfWholeJobTest : 1);
}

Result<PreflightConfig> resolve_preflight(const PreflightFlags& flags) {
  const bool perf_only = flags.perf_test || flags.quick || flags.tests;
  const std::string selectors =
      names_given({{"--host", flags.host}, {"--gpu", flags.gpu}, {"--network", flags.network}});
  const bool info_only = !perf_only && !selectors.empty();

  PreflightConfig config;
  if (!perf_only) {
    if (flags.host || !info_only) config.sections.push_back(Section::kHost);
    if (flags.gpu || !info_only) config.sections.push_back(Section::kGpu);
    if (flags.network || !info_only) config.sections.push_back(Section::kNetwork);
  }
  if (info_only) {
    warn_of_perf_flags(flags, config.warnings);
    return config;
  }

  RW_ASSIGN(config.perf, resolve_perf(flags));
  if (flags.backend) {
    RW_ASSIGN(config.perf->backend, parse_backend(*flags.backend));
  }
  if (!selectors.empty()) {
    config.warnings.push_back(
        fmt::format("info selectors {} were dropped because perf mode (--perf-test/--tests/--quick) takes precedence. "
                    "Run them in a separate invocation if you want both reports.",
                    selectors));
  }

  return config;
}

Status check_fits_node(const PerfConfig& config, int local_ranks, std::uint64_t usable_bytes, std::size_t nodes) {
  const Numbers misfits = filtered(config.intra_groups, [&](std::uint64_t group) { return local_ranks % group != 0; });
  if (has(config.tests, Scope::kIntraNode, &PerfTest::scope) && !misfits.empty()) {
    return invalid_argument("--intra-group-sizes: {} do not divide LOCAL_WORLD_SIZE={}", misfits, local_ranks);
  }
  for (const PerfTest* test : config.tests) {
    const bool takes_sizes =
        test->collective && test->token != "latency" && (test->scope != Scope::kInterNode || nodes > 1);
    const Sizes& sizes = config.sizes_for(*test, nodes);
    if (takes_sizes && sizes.are_given)
      RW_TRY(measure::check_buffers_fit(sizes.mb.back() * kMebibyte, local_ranks, usable_bytes));
  }
  return {};
}

Numbers intra_group_sizes(const PerfConfig& config, int local_ranks) {
  Numbers groups = config.intra_groups;
  if (!groups.empty()) {
    std::erase(groups, 1);  // a group of one has no link to test
    return groups;
  }
  for (const int group : {2, 4, 8}) {
    if (!config.quick && group < local_ranks && local_ranks % group == 0) groups.push_back(group);
  }
  if (local_ranks > 1) groups.push_back(local_ranks);
  return groups;
}

Numbers inter_group_sizes(const PerfConfig& config, const PerfTest& test, std::size_t nodes) {
  std::set<std::uint64_t> sizes;
  for (const std::uint64_t given : config.inter_groups) {
    const std::uint64_t size = given == kAllNodes ? nodes : given;
    if (size < 2 || size > nodes) continue;
    sizes.insert(test.collective == TimedCollective::kAllToAll ? std::min(size, kMaxAllToAllNodes) : size);
  }
  return {sizes.begin(), sizes.end()};
}

std::optional<std::string> alltoall_cap_warning(const PerfConfig& config, std::size_t nodes) {
  const auto test = std::ranges::find(config.tests, "inter-alltoall", &PerfTest::token);
  if (test == config.tests.end()) return std::nullopt;
  const Numbers asked = inter_group_sizes(config, PerfTest{}, nodes);
  const Numbers capped = inter_group_sizes(config, **test, nodes);
  if (asked == capped) return std::nullopt;
  return fmt::format("inter-alltoall is capped at {} nodes a group: {} became {}", kMaxAllToAllNodes, asked, capped);
}

std::string valid_test_tokens() { return listed(mapped(kPerfTests, &PerfTest::token)) + ", all"; }

}  // namespace rw::tool::preflight::perf
