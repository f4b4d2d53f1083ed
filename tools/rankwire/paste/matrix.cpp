#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "rankwire/paste/tables.hpp"
#include "util/tribool.hpp"

namespace rw::tool::paste {
namespace {

using topology::system::PciePath;

using Row = Matrix::Row;

constexpr int kNoDevice = -1;

std::optional<PciePath> pcie_in(std::string_view cell) {
  if (cell == "SOC") return PciePath::kSystem;  // The words of older drivers.
  if (cell == "PSB") return PciePath::kOneSwitch;
  for (int path = 0; path <= static_cast<int>(PciePath::kSystem); ++path) {
    if (cell == topology::system::name_of(static_cast<PciePath>(path))) return static_cast<PciePath>(path);
  }
  return std::nullopt;
}

std::optional<int> lanes_in(std::string_view cell) {
  const std::optional<int> lanes = number_after(cell, "NV");
  return lanes > 0 && lanes < 1000 ? lanes : std::nullopt;
}

/// Not so "0-63,128-1", from a table that was cut at the right.
bool ends_well(std::string_view cpus) {
  const std::string_view last = cpus.substr(cpus.rfind(',') + 1);
  const std::size_t dash = last.find('-');
  const std::optional<int> first = parse_number<int>(last.substr(0, dash));
  return first && parse_number<int>(last.substr(dash + 1)) >= first;
}

class Interpreter {
 public:
  explicit Interpreter(const Matrix& matrix) : matrix_(matrix), row_of_(matrix.width()), reading_{matrix.source} {
    for (const Row& row : matrix.rows) row_of_[row.column] = &row;
  }

  Result<std::optional<Reading>> read() && {
    RW_ASSIGN(kind_, find_kind());
    if (kind_ == CellKind::kNone) return std::optional<Reading>();
    RW_TRY(check_size(matrix_.source, matrix_.gpus, matrix_.nics.size()));
    reading_.source.format = kind_ == CellKind::kPath   ? kPathMatrixFormat
                             : kind_ == CellKind::kPeer ? "nvidia-smi-topo-p2p"
                                                        : kRocmFormat;
    reading_.tells_peer_reads = matrix_.subject == Subject::kPeerReads;
    RW_TRY(add_devices());
    if (kind_ == CellKind::kRocm && !has_links_) return std::optional(std::move(reading_));  // Weights, or hops.
    for (const Row& row : matrix_.rows) RW_TRY(check_row(row));
    for (int a = 0; a < matrix_.width(); ++a) {
      for (int b = 0; b < a; ++b) RW_TRY(add_path(a, b));
    }
    note_gaps();
    return std::optional(std::move(reading_));
  }

 private:
  Source place_of(const Row& row) const { return {matrix_.source.file, row.line}; }

  /// Empty where the text has none.
  std::string_view cell(int from, int to) const {
    return row_of_[from] != nullptr && to < std::ssize(row_of_[from]->cells) ? row_of_[from]->cells[to]
                                                                             : std::string_view();
  }

  Result<CellKind> find_kind() {
    CellKind kind = CellKind::kNone;
    for (const Row& row : matrix_.rows) {
      for (const std::string_view word : row.cells) {
        const CellKind own = kind_of_cell(word);
        if (own == CellKind::kNone || own == CellKind::kSelf) continue;
        if (has_links_ && own != kind) return bad_input(place_of(row), "'{}' belongs to another kind of table", word);
        kind = own;
        has_links_ = true;
      }
    }
    if (has_links_) return kind;
    if (matrix_.affinity_columns > 0) return CellKind::kPath;
    if (matrix_.subject == Subject::kRocm && matrix_.gpus > 0) return CellKind::kRocm;
    if (matrix_.gpus == 0 || cell(0, 0) != "X") return CellKind::kNone;
    return matrix_.nics.empty() ? CellKind::kPeer : CellKind::kPath;
  }

  Status check_row(const Row& row) const {
    const int cells = static_cast<int>(row.cells.size());
    for (int column = 0; column < cells; ++column) {
      if ((row.cells[column] == "X" || row.cells[column] == "0") == (column == row.column)) continue;
      return bad_input(place_of(row), "row {} has '{}' in column {}; a cell was lost or added",
                       matrix_.label(row.column), row.cells[column], matrix_.label(column));
    }
    const bool has_whole_header = matrix_.affinity_columns > 0 && !matrix_.is_elided;
    if (has_whole_header && (cells > matrix_.width() || (cells < matrix_.width() && !row.affinity.empty()))) {
      return bad_input(place_of(row), "row {} has {} cells, but the header on line {} names {} devices",
                       matrix_.label(row.column), cells, matrix_.source.line, matrix_.width());
    }
    return {};
  }

  bool is_short(const Row& row) const {
    return std::ssize(row.cells) < matrix_.width() ||
           (row.column < matrix_.gpus && std::ssize(row.affinity) < matrix_.affinity_columns);
  }

  /// Two words under three headings, in a row that was not cut.
  bool affinity_ends_early(const Row& row) const {
    return matrix_.affinity_columns == 3 && row.affinity.size() == 2 && row.affinity[1] == "N/A" &&
           !may_end_in_fragment(row);
  }

  /// "NV1" may be the start of "NV12", and "0-2" of "0-23".
  bool may_end_in_fragment(const Row& row) const {
    return &row == &matrix_.rows.back() && (row.ends_the_text || is_short(row));
  }

  std::string_view affinity(const Row& row, std::size_t index) const {
    const bool has_surplus = matrix_.has_header && std::ssize(row.affinity) > matrix_.affinity_columns;
    if (index >= row.affinity.size() || has_surplus || row.affinity[index] == "N/A") return "";
    const std::string_view word = row.affinity[index];
    if (index + 1 < row.affinity.size() || !may_end_in_fragment(row)) return word;
    bool is_whole = !is_short(row) && std::ssize(matrix_.rows) == matrix_.width();
    for (const Row& other : matrix_.rows) {
      if (&other == &row || index >= other.affinity.size() || !other.affinity[index].starts_with(word)) continue;
      if (other.affinity[index] != word) return "";
      is_whole = true;
    }
    return is_whole ? word : "";
  }

  Status add_devices() {
    constexpr std::size_t kMaxCpuList = 4096;
    Machine& machine = reading_.machine;
    machine.uses_rocm = kind_ == CellKind::kRocm;
    for (int index = 0; index < matrix_.gpus; ++index) {
      MachineGpu& gpu = machine.gpus.emplace_back();
      gpu.vendor = machine.uses_rocm ? "AMD" : "NVIDIA";
      if (matrix_.numa_nodes.contains(index)) gpu.placement.numa_node = matrix_.numa_nodes.at(index);
      if (kind_ != CellKind::kPath || row_of_[index] == nullptr) continue;
      const std::string_view cpus = affinity(*row_of_[index], 0);
      // A container may leave the CPUs blank, so that a NUMA node comes first.
      const bool is_list = cpus.find_first_of(",-") != std::string_view::npos || !is_short(*row_of_[index]);
      if (is_list && ends_well(cpus) && cpus.size() <= kMaxCpuList) gpu.placement.cpus = cpus;
      const bool lacks_cpus = !is_list && affinity_ends_early(*row_of_[index]);
      gpu.placement.numa_node = parse_number<int>(lacks_cpus ? cpus : affinity(*row_of_[index], 1));
    }
    std::set<std::string_view> names;
    device_of_ = machine.every_gpu();
    for (const std::string_view column : matrix_.nics) {
      const bool is_drive = column.starts_with("NVMe") || column.starts_with("nvme");
      device_of_.push_back(is_drive ? kNoDevice : machine.nic_device(static_cast<int>(machine.nics.size())));
      if (is_drive) continue;
      const std::string_view name = matrix_.legend.contains(column) ? matrix_.legend.at(column) : column;
      if (!names.insert(name).second) {
        return bad_input(matrix_.source, "two columns are called {}", name);
      }
      machine.nics.emplace_back().name = name;
    }
    // With no header, only a row that ends in its own cell and then goes on shows that no GPU follows.
    const auto is_last = [&](const Row& row) { return std::ssize(row.cells) == matrix_.gpus && !row.affinity.empty(); };
    const auto is_wider = [&](const Row& row) { return std::ssize(row.cells) > matrix_.gpus; };
    const bool header_is_whole =
        matrix_.has_header && !matrix_.rows.empty() && std::ranges::none_of(matrix_.rows, is_wider);
    machine.lists_every_gpu = !matrix_.is_elided && (matrix_.shows_last_gpu() || header_is_whole ||
                                                     (has_links_ && std::ranges::any_of(matrix_.rows, is_last)));
    const auto passes_last_nic = [&](const Row& row) {
      return std::ssize(row.cells) == matrix_.width() && !row.affinity.empty();
    };
    const auto is_full = [&](const Row& row) { return std::ssize(row.cells) >= matrix_.width(); };
    if (kind_ == CellKind::kPath) {
      machine.lists_every_nic = !matrix_.is_elided && std::ranges::any_of(matrix_.rows, is_full) &&
                                (matrix_.affinity_columns > 0 || std::ranges::any_of(matrix_.rows, passes_last_nic));
    }
    return {};
  }

  DevicePath path_in(int from, int to) const {
    const std::string_view word = cell(from, to);
    DevicePath path;
    if (word.empty()) return path;
    if (word == "XGMI" || word == "PCIE") path.xgmi = word == "XGMI";
    path.pcie = pcie_in(word);
    if (std::max(from, to) >= matrix_.gpus) return path;
    if (path.pcie && matrix_.subject != Subject::kPcieOnly) path.nvlink = false;
    if (const std::optional<int> lanes = lanes_in(word)) {
      const Row& row = *row_of_[from];
      path.nvlink = true;
      if (!(is_short(row) || row.ends_the_text) || !row.affinity.empty() || to + 1 < std::ssize(row.cells)) {
        path.nvlink_lanes = lanes;
      }
    }
    return path;
  }

  /// Every capability needs peer access. But without its command, "NS" may only mean that there is no NVLink.
  DevicePath peer_path(int a, int b) const {
    const auto is_ok = [&](std::string_view word) -> std::optional<bool> {
      if (kind_of_cell(word) != CellKind::kPeer || word == "U") return std::nullopt;
      if (word != "OK" && matrix_.subject == Subject::kPeerOther) return std::nullopt;
      const bool is_asked = matrix_.subject == Subject::kPeerReads || matrix_.subject == Subject::kPeerAccess ||
                            matrix_.subject == Subject::kPeerNvlink;
      return word == "NS" && !is_asked ? std::nullopt : std::optional(word == "OK");
    };
    const std::optional<bool> ok = logical_and(is_ok(cell(a, b)), is_ok(cell(b, a)));
    DevicePath path;
    if (matrix_.subject == Subject::kPeerNvlink) path.nvlink = ok;
    if (matrix_.subject != Subject::kPeerNvlink || ok == true) path.peer_access = ok;
    return path;
  }

  Status add_path(int a, int b) {
    DevicePath path = kind_ == CellKind::kPeer ? peer_path(a, b) : path_in(a, b);
    const DevicePath back = path_in(b, a);
    if (!agree(path.pcie, back.pcie) || !agree(path.nvlink, back.nvlink) || !agree(path.xgmi, back.xgmi) ||
        !agree(path.nvlink_lanes, back.nvlink_lanes)) {
      return bad_input(place_of(*row_of_[a]), "{0} to {1} is {2}, but on line {3} {1} to {0} is {4}", matrix_.label(a),
                       matrix_.label(b), cell(a, b), row_of_[b]->line, cell(b, a));
    }
    if (kind_ == CellKind::kRocm) path.nvlink = false;
    if (device_of_[a] != kNoDevice && device_of_[b] != kNoDevice)
      reading_.machine.set_path(device_of_[a], device_of_[b], path);
    return {};
  }

  void note_gaps() {
    std::vector<std::string> missing;
    for (int column = 0; column < matrix_.width(); ++column) {
      const Row* const row = row_of_[column];
      if (row != nullptr && std::ssize(row->cells) >= matrix_.width()) continue;
      missing.push_back((row != nullptr ? "the end of " : "") + matrix_.label(column));
    }
    if (missing.size() > 3) missing = {fmt::format("{} to {} ({} in all)", missing[0], missing.back(), missing.size())};
    if (!missing.empty()) reading_.gaps.push_back(fmt::format("rows are missing: {}", fmt::join(missing, ", ")));
    if (!matrix_.has_header) reading_.gaps.emplace_back("the header is missing");
    if (!reading_.machine.lists_every_gpu) reading_.gaps.emplace_back("there may be more GPUs than it shows");

    if (!matrix_.nics.empty() && matrix_.nics[0] == "NIC0" && matrix_.legend.size() < reading_.machine.nics.size()) {
      reading_.notes.emplace_back(
          "without nvidia-smi's NIC legend, the NICs cannot be named or matched to other output");
    }
    if (kind_ == CellKind::kPeer && matrix_.subject == Subject::kNone) {
      reading_.notes.emplace_back("the command above the -p2p table is missing, so it is not known what was asked");
    }
  }

  const Matrix& matrix_;
  std::vector<const Row*> row_of_;
  std::vector<int> device_of_;  ///< By column.
  Reading reading_;
  CellKind kind_ = CellKind::kNone;
  bool has_links_ = false;
};

}  // namespace

std::string Matrix::label(int column) const {
  if (column < gpus) return fmt::format("GPU{}", column);
  return column < width() ? std::string(nics[column - gpus]) : std::to_string(column + 1);
}

CellKind kind_of_cell(std::string_view word) {
  if (word.size() > 5) return CellKind::kNone;
  if (word == "X") return CellKind::kSelf;
  if (pcie_in(word) || lanes_in(word)) return CellKind::kPath;
  for (const std::string_view status : {"OK", "CNS", "GNS", "TNS", "NS", "DR", "U"}) {
    if (word == status) return CellKind::kPeer;
  }
  return word == "XGMI" || word == "PCIE" ? CellKind::kRocm : CellKind::kNone;
}

Result<std::optional<Reading>> interpret(const Matrix& matrix) { return Interpreter(matrix).read(); }

}  // namespace rw::tool::paste
