#include <algorithm>
#include <array>
#include <utility>

#include "rankwire/paste/tables.hpp"

namespace rw::tool::paste {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kMaxParts = 1 << 16;
constexpr std::array kNumbered = {"GPU"sv, "NIC"sv, "NV"sv, "mlx5_"sv, "mlx4_"sv};
constexpr std::array kPlain = {"SYS"sv, "NODE"sv, "PHB"sv, "PXB"sv,  "PIX"sv,      "X"sv,
                               "N/A"sv, "GPU"sv,  "CPU"sv, "NUMA"sv, "Affinity"sv, "ID"sv};

/// Zero if `text` starts with no word of a table.
std::size_t length_of_first(std::string_view text) {
  const auto span_of = [&](std::string_view letters, std::size_t from) {
    return std::min(text.find_first_not_of(letters, from), text.size());
  };
  for (const std::string_view stem : kNumbered) {
    if (!text.starts_with(stem)) continue;
    if (const std::size_t end = span_of("0123456789", stem.size()); end > stem.size()) return end;
  }
  for (const std::string_view word : kPlain) {
    if (text.starts_with(word)) return word.size();
  }
  // Not so the rest of "NV180-51", in which the two numbers cannot be told apart.
  return text[0] == '-' || text[0] == ',' ? 0 : span_of("0123456789,-", 0);
}

/// Terminals drop the tab at which they wrap a line, which leaves "NIC8NIC9" or "SYS0-55". This parts each word that is
/// made wholly of the words of nvidia-smi's tables.
void part_glued_words(const std::vector<std::string_view>& words, std::vector<std::string_view>& parted) {
  parted.clear();
  for (const std::string_view word : words) {
    const std::size_t before = parted.size();
    std::string_view rest = word;
    while (!rest.empty() && parted.size() < kMaxParts) {
      const std::size_t length = length_of_first(rest);
      if (length == 0) break;
      parted.push_back(rest.substr(0, length));
      rest.remove_prefix(length);
    }
    if (rest.empty()) continue;
    parted.resize(before);
    parted.push_back(word);
  }
}

std::optional<int> gpu_in(std::string_view word) {
  const std::optional<int> number = number_after(word, "GPU");
  return number >= 0 && number <= kMaxGpus ? number : std::nullopt;
}

bool is_cell(std::string_view word) { return kind_of_cell(word) != CellKind::kNone; }

bool is_affinity(std::string_view word) {
  return word == "N/A" || word.find_first_not_of("0123456789,-") == std::string_view::npos;
}

bool is_nic_column(std::string_view word) {
  return files::is_device_name(word) && word.find_first_of("0123456789_") != std::string_view::npos &&
         !word.starts_with("GPU") && !is_cell(word);
}

/// A label and a cell. rocm-smi's own cell is a 0.
bool starts_row(files::Words words) {
  return words.size() >= 2 && (is_cell(words[1]) || (words[0] == "GPU0" && words[1] == "0")) &&
         (gpu_in(words[0]) || is_nic_column(words[0]));
}

/// Takes the headings off `words`, as far as they go.
void extend_header(Matrix& matrix, files::Words& words) {
  for (; !words.empty() && !starts_row(words) && matrix.width() <= kMaxGpus + kMaxNics; words = words.subspan(1)) {
    const std::string_view word = words[0];
    if (word == "Affinity" || word == "ID") {
      ++matrix.affinity_columns;
    } else if (word == "..." || word == "\u2026") {
      matrix.is_elided = true;
    } else if (matrix.is_elided && (gpu_in(word) || is_nic_column(word))) {
      continue;
    } else if (gpu_in(word) == matrix.gpus && !matrix.shows_last_gpu()) {
      ++matrix.gpus;
    } else if (is_nic_column(word) && matrix.affinity_columns == 0) {
      matrix.nics.push_back(word);
    } else if (word != "CPU" && word != "NUMA" && word != "GPU") {
      return;
    }
  }
}

/// Whether the row has its own cell in that column, with only cells before it.
bool has_self_at(files::Words row, int column) {
  const files::Words cells = row.subspan(1);
  return column < std::ssize(cells) && (cells[column] == "X" || cells[column] == "0") &&
         std::ranges::all_of(cells.first(column), is_cell);
}

/// Where the header is missing or was cut at the right, the rows name the columns.
std::optional<int> column_of(Matrix& matrix, files::Words row) {
  if (const std::optional<int> gpu = gpu_in(row[0])) {
    if (*gpu >= matrix.gpus && !matrix.shows_last_gpu() && !matrix.is_elided) matrix.gpus = *gpu + 1;
    return *gpu < matrix.gpus ? gpu : std::nullopt;
  }
  const auto nic = std::ranges::find(matrix.nics, row[0]);
  if (nic != matrix.nics.end()) return matrix.gpus + static_cast<int>(nic - matrix.nics.begin());
  if (matrix.affinity_columns > 0 || matrix.is_elided || !has_self_at(row, matrix.width())) return std::nullopt;
  matrix.nics.push_back(row[0]);
  return matrix.width() - 1;
}

Subject subject_of_capability(std::string_view word) {
  const std::string_view letters = word.substr(0, word.find_first_not_of("abcdefghijklmnopqrstuvwxyz"));
  if (letters == "r") return Subject::kPeerReads;
  if (letters == "w" || letters == "rw" || letters == "wr") return Subject::kPeerAccess;
  return letters == "n"                     ? Subject::kPeerNvlink
         : letters == "a" || letters == "p" ? Subject::kPeerOther
                                            : Subject::kNone;
}

}  // namespace

Status MatrixFinder::take(const files::Line& line) {
  part_glued_words(line.words, words_);
  files::Words words = words_;
  const bool may_continue = std::exchange(may_continue_, false);
  if (may_continue && matrix_->rows.empty() && words[0] != "GPU0") {
    extend_header(*matrix_, words);
    may_continue_ = words.empty() || words[0].find('-') != std::string_view::npos;  // or a rule under the header
  } else if (may_continue && !matrix_->rows.empty() && std::ranges::count(words, "=") == 0) {
    extend_row(line, words);
  }
  note_subject(words);
  RW_TRY(take_header(line, words));
  RW_TRY(take_rows(line, words));
  if (!matrix_ && std::ranges::count(words, "(Topology)") > 0) {  // --showtoponuma prints only the footer.
    matrix_ = Matrix{{file_, line.number}, Subject::kRocm};
  }
  if (matrix_) note_footer(line, words);
  return {};
}

Status MatrixFinder::finish() {
  if (!matrix_) return {};
  RW_ASSIGN(std::optional<Reading> reading, interpret(*std::exchange(matrix_, std::nullopt)));
  return reading ? merger_.add(*reading) : Status();
}

Status MatrixFinder::open(Matrix matrix) {
  RW_TRY(finish());
  matrix.subject = std::exchange(subject_, Subject::kNone);
  asked_.reset();
  matrix_ = std::move(matrix);
  may_continue_ = true;
  return {};
}

void MatrixFinder::note_subject(files::Words words) {
  constexpr std::ptrdiff_t kMaxWordsBetween = 3;
  const auto header = std::ranges::find(words, "GPU0");
  if (header == words.end()) words_since_command_ += std::ssize(words);
  int commands = 0;
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    const std::string_view next = words[i + 1];
    if (words[i] == "-p2p" || words[i] == "--p2pstatus") {
      const Subject asked = subject_of_capability(next);
      asked_ = asked_.value_or(asked) == asked ? asked : Subject::kNone;
      subject_ = ++commands == 1 ? *asked_ : Subject::kNone;
      words_since_command_ = header - words.begin() - static_cast<std::ptrdiff_t>(i) - 2;
    } else if (words[i] == "topo" && (next.starts_with("-m") || next.starts_with("--matrix"))) {
      subject_ = ++commands == 1 && (next == "-mp" || next == "--matrix_pci") ? Subject::kPcieOnly : Subject::kNone;
    } else if (words[i] == "two" && next == "GPUs" && i > 0 && words[i - 1] == "between" && words[0][0] == '=') {
      subject_ = Subject::kRocm;
    }
  }
  // A command that prose only mentions may not be that of the next table, whose OK would then invent NVLink.
  if (subject_ == Subject::kPeerNvlink && words_since_command_ > kMaxWordsBetween) subject_ = Subject::kNone;
}

/// "NIC0: mlx5_0", and "GPU[0] : (Topology) Numa Node: 1" or the same with "GPU 0".
void MatrixFinder::note_footer(const files::Line& line, files::Words words) {
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i].starts_with("NIC") && words[i].ends_with(':') && files::is_device_name(words[i + 1])) {
      note_legend(words[i].substr(0, words[i].size() - 1), words[i + 1], line.may_be_cut && i + 2 == words.size());
    } else if (i >= 4 && words[i] == "Node:" && words[i - 2] == "(Topology)") {
      std::string_view gpu = words[i - 4];
      if (gpu.starts_with("GPU[") && gpu.ends_with(']')) gpu = gpu.substr(4, gpu.size() - 5);
      const int index = parse_number<int>(gpu).value_or(-1);
      const int node = parse_number<int>(words[i + 1]).value_or(-1);
      const bool is_alone = !matrix_->has_header && matrix_->rows.empty();
      if (is_alone && index < kMaxGpus) matrix_->gpus = std::max(matrix_->gpus, index + 1);
      if (index >= 0 && index < matrix_->gpus && node >= 0) matrix_->numa_nodes.emplace(index, node);
    }
  }
}

void MatrixFinder::note_legend(std::string_view column, std::string_view name, bool may_be_cut) {
  const auto nic = std::ranges::find(matrix_->nics, column);
  if (nic == matrix_->nics.end()) return;
  const auto continues_it = [&](const auto& entry) { return entry.second.starts_with(name); };
  if (may_be_cut && (*nic != matrix_->nics.back() || std::ranges::any_of(matrix_->legend, continues_it))) return;
  matrix_->legend.emplace(*nic, name);
}

Status MatrixFinder::take_header(const files::Line& line, files::Words& words) {
  files::Words rest(std::ranges::find(words, "GPU0"), words.end());
  if (rest.empty() || starts_row(rest)) return {};
  Matrix matrix = {{file_, line.number}};
  matrix.has_header = true;
  extend_header(matrix, rest);
  const bool is_prose = matrix.affinity_columns == 0 && !starts_row(rest) && rest.size() > (matrix.gpus > 1 ? 1 : 0);
  const bool is_cut_row = matrix_ && matrix.width() == 1 && matrix_->rows.empty() && matrix_->width() > 1;
  if (is_prose || is_cut_row) return {};
  const bool ends_in_nic = rest.empty() && matrix.affinity_columns == 0 && !matrix.nics.empty();
  if (ends_in_nic && line.may_be_cut) matrix.nics.pop_back();
  words = rest;
  return open(std::move(matrix));
}

Status MatrixFinder::take_rows(const files::Line& line, files::Words words) {
  while (words.size() >= 2) {
    RW_ASSIGN(const bool has_started, starts_row(words) ? start_row(line, words) : false);
    words = words.subspan(1);
    if (has_started) extend_row(line, words);
  }
  return {};
}

Result<bool> MatrixFinder::start_row(const files::Line& line, files::Words words) {
  const std::optional<int> gpu = gpu_in(words[0]);
  const bool stands_alone = gpu && has_self_at(words, *gpu) && words.size() > 2 && is_cell(words[*gpu == 0 ? 2 : 1]);
  std::optional<int> column = matrix_ ? column_of(*matrix_, words) : std::nullopt;
  if (!column || std::ranges::count(matrix_->rows, *column, &Matrix::Row::column) > 0) {
    if (!stands_alone) return false;
    RW_TRY(open({{file_, line.number}}));
    column = column_of(*matrix_, words);
  }
  RW_TRY(check_size({file_, line.number}, matrix_->gpus, matrix_->nics.size()));
  matrix_->rows.push_back({line.number, *column});
  return true;
}

void MatrixFinder::extend_row(const files::Line& line, files::Words& words) {
  constexpr std::size_t kMaxAffinityWords = 4;  // One more than any header has, so that a surplus shows.
  Matrix::Row& row = matrix_->rows.back();
  const std::size_t offered = words.size();
  for (; !words.empty() && row.cells.size() <= kMaxGpus + kMaxNics; words = words.subspan(1)) {
    const std::string_view word = words[0];
    const int at = static_cast<int>(row.cells.size());
    const bool fills_cell = (word == "N/A" && at < matrix_->width()) || (word == "0" && at == row.column);
    const bool may_be_cut = words.size() == 1 && (line.may_be_cut || matrix_->subject == Subject::kRocm);
    if (word == "X" && at != row.column && may_be_cut) break;  // the start of "XGMI"
    if (row.affinity.empty() && (is_cell(word) || fills_cell)) {
      row.cells.push_back(word);
    } else if (is_affinity(word) && word[0] != '-' && row.affinity.size() < kMaxAffinityWords) {
      row.affinity.push_back(word);
    } else {
      break;
    }
  }
  if (words.size() < offered) row.ends_the_text = words.empty() && line.may_be_cut;
  const bool has_room = row.column < matrix_->gpus && std::ssize(row.affinity) < matrix_->affinity_columns;
  may_continue_ = words.empty() && (has_room || (row.affinity.empty() && std::ssize(row.cells) < matrix_->width()));
}

}  // namespace rw::tool::paste
