// bench's output, in the layout of nccl-tests, so that scripts which read that can read this.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "rankwire/measure/bench.hpp"
#include "rankwire/model/diagnosis.hpp"
#include "reduce/types.hpp"

namespace rw::tool::bench {

/// Indexed by rw_dtype.
inline constexpr std::array<std::string_view, reduce::kTypeCount> kNcclTypeNames = {
    "float", "double", "half", "bfloat16", "int8", "uint8", "int32", "int64"};

struct BenchRank {
  std::string host;
  int pid = 0;
  std::string memory = "host memory";  ///< Or the GPU.

  void fields(auto& archive) { archive(host, pid, memory); }
};

class BenchTable {
 public:
  static std::string header(const measure::BenchConfig& config, const std::vector<BenchRank>& ranks,
                            const std::vector<LinkUse>& links);

  /// Also adds the row to the footer's totals.
  std::string row(const measure::BenchRow& row);

  std::string footer() const;
  std::uint64_t wrong() const { return wrong_; }

 private:
  std::uint64_t wrong_ = 0;
  bool checked_ = false;
  double total_busbw_gbs_ = 0;
  int timings_ = 0;
};

}  // namespace rw::tool::bench
