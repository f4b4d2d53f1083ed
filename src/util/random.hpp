#pragma once

#include <fmt/format.h>

#include <sys/random.h>

#include <array>
#include <cstdint>
#include <system_error>

#include <string>

namespace rw {

/// 128 unpredictable bits in hexadecimal.
inline std::string random_name() {
  std::array<std::uint64_t, 2> bits{};
  if (::getentropy(bits.data(), sizeof bits) != 0)
    throw std::system_error(errno, std::generic_category(), "getentropy");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

}  // namespace rw
