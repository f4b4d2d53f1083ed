

#include <filesystem>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "rankwire/files/text.hpp"
#include "rankwire/preflight/reports/files.hpp"

namespace rw::tool::preflight::reports {
namespace {

// Not the ordered kind, and with no callback: each takes quadratic time. This one never recurses unless it is copied.
using Stored = nlohmann::json;

/// Throws if a key is absent or of another type.
std::vector<analysis::BaselineRate> rates_in(const Stored& report) {
  std::map<int, std::string> host_of_rank;
  for (const Stored& node : report.at("nodes")) {
    for (const int rank : node.at("ranks")) host_of_rank[rank] = node.at("host");
  }
  const bool on_gpus = report.value("device", "cpu") != "cpu";
  std::vector<analysis::BaselineRate> rates;
  for (const Stored& result : report.at("results")) {
    const double rate = result.value("tflops", result.at("busbw_gbs").get<double>());
    if (!(rate > 0) || result.at("wrong") != 0 || result.value("/retest/slow"_json_pointer, false)) continue;
    if (result.contains("ports")) {
      RailRate rail = {result.at("hosts").at(0), result.at("hosts").at(1), result.at("ports").at(0),
                       result.at("ports").at(1)};
      rail.network = result.at("network");
      rail.gbs = rate;
      rates.push_back(analysis::rate_of_rail(rail));
      continue;
    }
    std::vector<std::string> hosts;
    std::set<std::string_view> seen;
    for (const int rank : result.at("ranks")) {
      if (seen.insert(host_of_rank[rank]).second) hosts.push_back(host_of_rank[rank]);
    }
    rates.push_back(analysis::rate_of_group(result.at("test").get<std::string>(), result.at("case").get<std::string>(),
                                            on_gpus, result.at("bytes"), hosts, result.at("ranks").size(), rate));
  }
  return rates;
}

/// Without the library's own prefix, such as "[json.exception.parse_error.101] ".
std::string_view cause_of(const Stored::exception& error) {
  const std::string_view text = error.what();
  return text.substr(text.find("] ") + 2, 200);
}

}  // namespace

Result<std::vector<analysis::BaselineRate>> read_baseline(const std::string& path) {
  const auto refuse = [&](std::string_view cause) { return invalid_argument("--baseline '{}' {}", path, cause); };
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return refuse("is a directory; name a run's <name>.json");
  std::ifstream file(path, std::ios::binary);
  if (!file) return refuse("cannot be read: " + std::generic_category().message(errno));
  constexpr std::size_t kMaxBytes = std::size_t{1} << 30;
  std::string bytes;
  for (std::string block(1 << 16, '\0'); file.read(block.data(), std::ssize(block)).gcount() > 0;) {
    if (bytes.size() >= kMaxBytes) return refuse("is larger than 1 GiB");
    bytes.append(block, 0, file.gcount());
  }
  RW_ASSIGN(bytes, files::decode_text(fmt::format("--baseline '{}'", path), bytes, files::OnInvalid::kRefuse));
  try {
    const Stored report = Stored::parse(bytes);
    if (!report.is_object() || !report.contains("schema") || !report.contains("results"))
      return refuse("is not the JSON report of a preflight run");
    if (report["schema"] != 1)
      return refuse(fmt::format("has schema {}, and this version reads 1",
                                report["schema"].is_primitive() ? report["schema"].dump() : "unknown"));
    std::vector<analysis::BaselineRate> rates = rates_in(report);
    if (rates.empty()) return refuse("holds no measured rate; make one with --perf-test");
    return rates;
  } catch (const Stored::parse_error& error) {
    return refuse(fmt::format("is not JSON: {}", cause_of(error)));
  } catch (const Stored::exception& error) {
    return refuse(fmt::format("is not a whole preflight report: {}", cause_of(error)));
  }
}

}  // namespace rw::tool::preflight::reports
