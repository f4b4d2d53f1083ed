#pragma once

#include <string>

#include "rankwire/measure/bench.hpp"
#include "util/status.hpp"

namespace rw::tool::bench {

/// As typed, with nccl-tests' defaults.
struct BenchFlags {
  std::string collective = "all-reduce";
  std::string min_bytes;  ///< If neither end is given, both are 32M. One that is given moves the other out of its way.
  std::string max_bytes;
  std::string step_bytes = "1M";
  int step_factor = 1;
  int iterations = 20;
  int warmup = 5;
  int checks = 1;
  std::string type = "float";
  std::string op = "sum";
  std::string root = "0";
  bool shared_buffers = false;
  std::string backend = "rankwire";
};

Result<measure::BenchConfig> resolve_bench(const BenchFlags& flags);

/// "all-reduce, reduce, ...".
std::string collective_names();

}  // namespace rw::tool::bench
