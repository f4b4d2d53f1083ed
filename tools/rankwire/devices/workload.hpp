#pragma once

#include <cstdint>

#include "util/status.hpp"

namespace rw::tool::devices {

/// One operation at one size, that can be repeated and checked.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Writes inputs that depend on `seed`, and spoils the output.
  virtual void prepare(std::uint32_t seed) = 0;

  virtual Status call() = 0;

  /// After prepare() and a call.
  virtual std::uint64_t count_wrong() const = 0;
};

}  // namespace rw::tool::devices
