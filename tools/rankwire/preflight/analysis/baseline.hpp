// An earlier run's rates, to judge this run's against.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::preflight::analysis {

struct BaselineRate {
  std::string kind;   ///< Equal for rates that should be equal on equal hardware.
  std::string place;  ///< Which hardware it was.
  double rate = 0;

  void fields(auto& archive) { archive(kind, place, rate); }
};

BaselineRate rate_of_group(std::string_view test, std::string_view label, bool on_gpus, std::uint64_t bytes,
                           const std::vector<std::string>& hosts, std::size_t ranks, double rate);
BaselineRate rate_of_rail(const RailRate& rail);

class Baseline {
 public:
  explicit Baseline(const std::vector<BaselineRate>& rates = {});

  /// The median of the earlier rates of this kind: in the same place if it was measured, and otherwise anywhere.
  std::optional<double> expect(const BaselineRate& now) const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<double>> rates_;  ///< Ascending.
};

}  // namespace rw::tool::preflight::analysis
