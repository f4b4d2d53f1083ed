// Digests that tell whether two ranks hold the same data. They are no defence against an adversary.
#pragma once

#include <cstdint>
#include <string_view>

namespace rw {

/// For a fixed `digest` this is one-to-one in `value`, and the reverse, so a single difference is never lost.
constexpr std::uint64_t mix(std::uint64_t digest, std::uint64_t value) {
  const std::uint64_t product = (digest ^ value) * 0x9E3779B97F4A7C15U;
  return (product ^ product >> 29) + 1;
}

constexpr std::uint64_t digest_of(std::string_view bytes) {
  std::uint64_t digest = bytes.size();
  for (const char byte : bytes) digest = mix(digest, static_cast<unsigned char>(byte));
  return digest;
}

}  // namespace rw
