// What the tests of the readers share: sample files, and the ways in which people mangle them.
#pragma once

#include <gmock/gmock.h>

#include <stdexcept>

#include "rankwire/paste/paste.hpp"

namespace rw::test {

inline std::string contents_of(const std::string& path) {
  const Result<tool::files::InputFile> file = tool::files::load_input(path);
  if (!file.ok()) throw std::runtime_error(file.status().message());
  return file->bytes;
}

inline std::string sample(const std::string& name) { return contents_of(SAMPLE_DIRECTORY "/" + name); }

inline Result<tool::snapshot::Snapshot> try_reading(const std::string& text) {
  const tool::files::InputFile file = {"paste", text};
  return tool::paste::read_pastes({&file, 1});
}

/// Throws if it is refused.
inline tool::snapshot::Snapshot facts_in(const std::string& text) {
  Result<tool::snapshot::Snapshot> facts = try_reading(text);
  if (!facts.ok()) throw std::runtime_error(facts.status().message());
  return std::move(*facts);
}

inline std::string refusal(const std::string& text) { return try_reading(text).status().message(); }

inline std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

/// Each must read as `text` does.
inline std::vector<std::pair<const char*, std::string>> manglings_of(const std::string& text) {
  const auto behind = [&](const std::string& margin) { return margin + replaced(text, "\n", "\n" + margin); };
  const auto wide = [](const std::string& ascii, bool is_big_endian) {
    std::string bytes = is_big_endian ? "\xFE\xFF" : "\xFF\xFE";
    for (const char c : ascii) bytes += is_big_endian ? std::string{'\0', c} : std::string{c, '\0'};
    return bytes;
  };
  const auto coloured = [&](const std::string& escape) {
    return replaced(behind(escape + "[4m"), "\n", escape + "[0m\n");
  };
  const std::string dump = "Versions of <system> libraries:\nGPU 0: Some card\nNUMA node0 CPU(s): 0-7\nGPU Topology:\n";
  return {{"spaces", replaced(text, "\t", "    ")},
          {"CRLF", replaced(text, "\n", "\r\n")},
          {"byte-order mark", "\xEF\xBB\xBF" + text},
          {"UTF-16", wide(replaced(text, "\n", "\r\n"), false)},
          {"UTF-16, big-endian", wide(text, true)},
          {"no-break spaces", replaced(replaced(text, "\t", " "), " ", "\u00A0")},
          {"invalid bytes for spaces", replaced(replaced(text, "\t", " "), " ", "\xA0")},
          {"invalid bytes around it", "caf\xE9\n" + text + "\n\xFF\xC3"},
          {"colours", coloured("\x1B")},
          {"colours without the escape", coloured("")},
          {"colours with a replacement", coloured("\uFFFD")},
          {"indented", behind("    ")},
          {"quoted twice", behind("> > ")},
          {"fenced", "It hangs on GPU0 and GPU1:\n```text\n" + text + "```\nAny idea?\n"},
          {"rank labels", behind(" 3: ")},
          {"inside a dump", dump + text + "\nNCCL_P2P_DISABLE=1\nulimit soft: 1024\n"},
          {"twice", text + "\n" + text}};
}

inline void expect_same_when_mangled(const std::string& text) {
  const std::string clean = tool::snapshot::write_snapshot(facts_in(text));
  for (const auto& [how, mangled] : manglings_of(text)) {
    const Result<tool::snapshot::Snapshot> facts = try_reading(mangled);
    ASSERT_TRUE(facts.ok()) << how << ": " << facts.status().message();
    EXPECT_EQ(tool::snapshot::write_snapshot(*facts), clean) << how;
  }
}

/// Whatever a part of a text says of its links, the whole says too.
inline void expect_no_claim_beyond(const tool::snapshot::Snapshot& whole, const tool::snapshot::Snapshot& part) {
  const auto expect_within = [](const auto& told, const auto& truth) { EXPECT_TRUE(!told || told == truth); };
  // A dump that was cut keeps the machine's numbers, where a whole one counts its job's GPUs from 0.
  const std::vector<int> numbers =
      whole.origin.gpu_numbers.empty() ? whole.machine.every_gpu() : whole.origin.gpu_numbers;
  const auto in_whole = [&](int gpu) { return static_cast<int>(std::ranges::find(numbers, gpu) - numbers.begin()); };
  ASSERT_LE(std::ssize(part.machine.gpus), numbers.empty() ? 0 : numbers.back() + 1);
  expect_within(part.machine.full_nvlink(), whole.machine.full_nvlink());
  for (const auto& [a, b] : topology::pairs_of(part.machine.every_gpu())) {
    if (std::max(in_whole(a), in_whole(b)) == std::ssize(numbers)) continue;
    const topology::DevicePath told = part.machine.path(a, b);
    const topology::DevicePath truth = whole.machine.path(in_whole(a), in_whole(b));
    expect_within(told.nvlink, truth.nvlink);
    expect_within(told.nvlink_lanes, truth.nvlink_lanes);
    expect_within(told.xgmi, truth.xgmi);
    expect_within(told.peer_access, truth.peer_access);
  }
  for (const int gpu : part.machine.every_gpu()) {
    const std::vector<int> told = part.machine.nearest_nics(gpu);
    if (told.empty() || in_whole(gpu) == std::ssize(numbers)) continue;
    EXPECT_EQ(part.machine.path(gpu, part.machine.nic_device(told[0])).pcie == topology::system::PciePath::kOneSwitch ||
                  told == whole.machine.nearest_nics(in_whole(gpu)),
              true)
        << "the nearest NICs of GPU " << gpu;
  }
  if (part.machine.gpus.size() < whole.machine.gpus.size()) {
    EXPECT_THAT(part.origin.gaps, testing::Not(testing::IsEmpty()));
  }
}

inline void expect_honest_when_cut(const std::string& text, std::size_t step) {
  const tool::snapshot::Snapshot whole = facts_in(text);
  for (std::size_t size = 0; size < text.size() && !testing::Test::HasFailure(); size += step) {
    SCOPED_TRACE(fmt::format("cut after {} bytes", size));
    const Result<tool::snapshot::Snapshot> part = try_reading(text.substr(0, size));
    if (part.ok()) {
      expect_no_claim_beyond(whole, *part);
    } else {
      EXPECT_THAT(part.status().message(), testing::HasSubstr("holds no topology"));
    }
  }
}

}  // namespace rw::test
