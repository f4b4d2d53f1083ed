#include "rankwire/paste/paste.hpp"

#include <algorithm>
#include <map>

#include "rankwire/paste/tables.hpp"
#include "rankwire/paste/xml.hpp"

namespace rw::tool::paste {
namespace {

constexpr std::size_t kMaxRanks = 4096;

Status find_tables(const std::string& file, std::string_view text, Merger& merger) {
  struct Finders {
    MatrixFinder matrices;
    PortTableFinder ports;
  };
  std::map<int, Finders> by_rank;
  for (files::Line line; files::take_line(text, line);) {
    // A listing with numbered lines has no end of "ranks".
    const int label = by_rank.size() < kMaxRanks || by_rank.contains(line.label) ? line.label : files::Line::kNoLabel;
    auto rank = by_rank.find(label);
    if (rank == by_rank.end()) rank = by_rank.emplace(label, Finders{{file, merger}, {file, merger}}).first;
    RW_TRY(rank->second.matrices.take(line));
    RW_TRY(rank->second.ports.take(line));
  }
  for (auto& [label, finders] : by_rank) {
    RW_TRY(finders.matrices.finish());
    RW_TRY(finders.ports.finish());
  }
  return {};
}

/// The XML of several ranks may be mixed line by line. Each rank's is then read alone, and its lines counted alone.
Status find_xml_of_ranks(const std::string& file, std::string_view text, Merger& merger) {
  std::map<int, std::string> by_rank;
  std::string_view rest = text;
  files::Line line;
  for (const char* start = rest.data(); files::take_line(rest, line); start = rest.data()) {
    if (line.words[0] == "<system" || line.words[0] == "<topology") by_rank.try_emplace(line.label);
    if (const auto rank = by_rank.find(line.label); rank != by_rank.end()) rank->second.append(start, rest.data());
  }
  const auto has_devices = [](const auto& rank) {
    return rank.second.find("<cpu") != std::string::npos || rank.second.find("<object") != std::string::npos;
  };
  if (std::ranges::count_if(by_rank, has_devices) < 2) return find_xml(file, text, merger);
  for (const auto& [rank, own] : by_rank)
    RW_TRY(find_xml(fmt::format("the XML of rank {} in {}", rank, file), own, merger));
  return {};
}

/// In a paste, an invalid byte separates words.
std::string with_spaces_for_replacements(std::string_view text) {
  std::string spaced;
  for (std::size_t at = 0; (at = text.find(files::kReplacement)) != std::string_view::npos;) {
    spaced.append(text.substr(0, at)) += ' ';
    text.remove_prefix(at + files::kReplacement.size());
  }
  spaced += text;
  return spaced;
}

Status read_file(const files::InputFile& file, snapshot::Snapshot& facts, Merger& merger) {
  RW_ASSIGN(std::string text, files::decode_text(file.name, file.bytes, files::OnInvalid::kReplace));
  text = files::clean_text(text);
  const std::size_t before = merger.readings();
  if (const std::string_view stored = snapshot::find_snapshot(text); !stored.empty()) {
    // A snapshot is JSON, which no invalid byte may alter. The text around it may have some.
    if (stored.find(files::kReplacement) != std::string_view::npos)
      RW_TRY(files::decode_text(file.name, file.bytes, files::OnInvalid::kRefuse).status());
    RW_ASSIGN(facts, snapshot::read_snapshot(file.name, text));
    const snapshot::Origin& origin = facts.origin;
    const Source source = {file.name, 1, snapshot::kSnapshotFormat};
    RW_TRY(merger.add({source, facts.machine, facts.gid_tables, origin.gaps, origin.notes, origin.gpu_numbers}));
    const auto first = text.begin() + (stored.data() - text.data());
    std::replace_if(
        first, first + std::ssize(stored), [](char c) { return c != '\n'; }, ' ');
  }
  text = with_spaces_for_replacements(text);
  RW_TRY(find_xml_of_ranks(file.name, text, merger));
  RW_TRY(find_tables(file.name, text, merger));
  if (merger.readings() > before) return {};

  std::string_view rest = text;
  files::Line line;
  if (!files::take_line(rest, line)) return invalid_argument("{} holds no topology: it is empty", file.name);
  return invalid_argument(
      "{} holds no topology from line {} to its end. Give the output of nvidia-smi topo -m or -p2p, rocm-smi "
      "--showtopo, show_gids or ibdev2netdev; NCCL's or hwloc's XML; or a snapshot from rankwire topo --save",
      file.name, line.number);
}

}  // namespace

Result<snapshot::Snapshot> read_pastes(std::span<const files::InputFile> inputs) {
  snapshot::Snapshot facts;
  Merger merger;
  for (const files::InputFile& file : inputs) RW_TRY(read_file(file, facts, merger));
  std::move(merger).finish(facts);
  // Of a paste, the question is about all of its GPUs. How a job would number them is not known.
  if (facts.machine.driver == topology::gpus::DriverState::kNotAsked)
    facts.visible = {facts.machine.every_gpu(), false};
  return facts;
}

Result<snapshot::Snapshot> load_pastes(std::span<const std::string> paths) {
  std::vector<files::InputFile> inputs;
  for (const std::string& path : paths) {
    RW_ASSIGN(inputs.emplace_back(), files::load_input(path));
  }
  return read_pastes(inputs);
}

}  // namespace rw::tool::paste
