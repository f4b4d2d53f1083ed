#include "transport/probe.hpp"

#include <array>

#include "util/digest.hpp"

namespace rw::transport {
namespace {

/// More than a jumbo frame, so that a path which drops full-sized packets fails. Every slot holds this much.
constexpr std::size_t kProbeBytes = 16 * 1024;

using Pattern = std::array<std::uint64_t, kProbeBytes / sizeof(std::uint64_t)>;

Pattern pattern_for(std::uint64_t seed) {
  Pattern pattern;
  for (std::size_t i = 0; i < pattern.size(); ++i) pattern[i] = mix(seed, i);
  return pattern;
}

/// Empty if the bytes are the pattern.
std::string compare(const std::byte* arrived, std::uint64_t seed) {
  const Pattern pattern = pattern_for(seed);
  const auto expected = std::as_bytes(std::span(pattern));
  if (std::memcmp(expected.data(), arrived, kProbeBytes) == 0) return "";
  const auto first_wrong = std::mismatch(expected.begin(), expected.end(), arrived).first - expected.begin();
  return fmt::format("the probe arrived with wrong bytes, the first at {} of {}", first_wrong, kProbeBytes);
}

}  // namespace

void send_probe(Channel& channel, std::uint64_t seed) {
  channel.send({.signature = {.count = seed}}, pattern_for(seed).data(), kProbeBytes);
}

std::optional<std::string> check_probe(Channel& channel, std::uint64_t seed) {
  const Envelope* envelope = channel.peek();
  if (envelope == nullptr) return std::nullopt;
  if (envelope->signature != monitor::Signature{.count = seed}) return "the probe arrived with a wrong envelope";

  std::string fault = compare(channel.payload(kProbeBytes), seed);
  if (fault.empty()) channel.release(kProbeBytes);
  return fault;
}

Status send_probe(Stream& stream, std::uint64_t seed, Deadline deadline) {
  const Status sent =
      write_all(stream, {reinterpret_cast<const char*>(pattern_for(seed).data()), kProbeBytes}, deadline);
  return sent.ok() ? sent : make_error(RW_ERROR_LINK, "the probe could not be sent");
}

Status check_probe(Stream& stream, std::uint64_t seed, Deadline deadline) {
  const Result<std::string> arrived = read_exactly(stream, kProbeBytes, deadline);
  if (!arrived.ok()) return make_error(RW_ERROR_LINK, "the probe did not arrive ({})", arrived.status().message());
  std::string fault = compare(reinterpret_cast<const std::byte*>(arrived->data()), seed);
  return fault.empty() ? Status() : Error{RW_ERROR_LINK, std::move(fault)};
}

}  // namespace rw::transport
