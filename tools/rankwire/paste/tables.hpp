// The tables in a paste: the matrices of nvidia-smi, rocm-smi and amd-smi, the lanes of NVLink, and the RDMA ports.
//
// They are found by their words and not by their layout, since tabs, margins and line ends rarely survive pasting.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "rankwire/files/text.hpp"
#include "rankwire/paste/merger.hpp"

namespace rw::tool::paste {

/// What the command or the title above a matrix says that it holds. Tables that look alike can mean different things.
enum class Subject : std::uint8_t { kNone, kPcieOnly, kPeerReads, kPeerAccess, kPeerNvlink, kPeerOther, kRocm };

/// The words of a matrix, which point into the text. Its columns are the GPUs and then the NICs.
struct Matrix {
  struct Row {
    int line = 0;
    int column = 0;
    std::vector<std::string_view> cells = {};
    std::vector<std::string_view> affinity = {};
    bool ends_the_text = false;
  };

  Source source;
  Subject subject = Subject::kNone;
  bool has_header = false;
  bool is_elided = false;  ///< Someone has put "..." for some columns.
  int gpus = 0;
  std::vector<std::string_view> nics = {};
  int affinity_columns = 0;
  std::vector<Row> rows = {};
  std::map<std::string_view, std::string_view> legend = {};  ///< From "NIC0" to its name.
  std::map<int, int> numa_nodes = {};                        ///< By GPU, as rocm-smi lists them below.

  int width() const { return gpus + static_cast<int>(nics.size()); }
  bool shows_last_gpu() const { return affinity_columns > 0 || !nics.empty(); }
  std::string label(int column) const;
};

enum class CellKind : std::uint8_t { kNone, kSelf, kPath, kPeer, kRocm };

CellKind kind_of_cell(std::string_view word);

/// Empty if it only looked like a matrix.
Result<std::optional<Reading>> interpret(const Matrix& matrix);

/// Takes the lines of one rank, whatever else they hold.
class MatrixFinder {
 public:
  MatrixFinder(const std::string& file, Merger& merger) : file_(file), merger_(merger) {}

  Status take(const files::Line& line);
  Status finish();

 private:
  Status open(Matrix matrix);
  void note_subject(files::Words words);
  void note_footer(const files::Line& line, files::Words words);
  void note_legend(std::string_view column, std::string_view name, bool may_be_cut);
  Status take_header(const files::Line& line, files::Words& words);
  Status take_rows(const files::Line& line, files::Words words);
  Result<bool> start_row(const files::Line& line, files::Words words);
  void extend_row(const files::Line& line, files::Words& words);

  const std::string& file_;
  Merger& merger_;
  std::vector<std::string_view> words_;
  Subject subject_ = Subject::kNone;
  std::optional<Subject> asked_;  ///< By -p2p since the last table. None if the commands differ.
  std::ptrdiff_t words_since_command_ = 0;
  std::optional<Matrix> matrix_;
  bool may_continue_ = false;  ///< The line before was part of the matrix, and may have been wrapped.
};

/// The same, for the tables of RDMA ports.
class PortTableFinder {
 public:
  PortTableFinder(const std::string& file, Merger& merger) : file_(file), merger_(merger) {}

  Status take(const files::Line& line);
  Status finish();

 private:
  Status take_gid(const files::Line& line, std::size_t at);
  Status take_interface(const files::Line& line, std::size_t at);
  Status finish_gids(std::optional<int> stated_count);
  Status take_state(int line, files::Words words);
  Status finish_states();

  const std::string& file_;
  Merger& merger_;
  std::optional<Reading> gids_;
  bool has_header_ = false;
  int gid_rows_ = 0;
  std::optional<Reading> interfaces_;
  std::optional<Reading> states_;
  std::string_view device_;     ///< That of the lines which follow, in a list of states.
  MachineNic* port_ = nullptr;  ///< In `states_`.
};

/// The same, for `nvidia-smi nvlink -s`.
class LaneFinder {
 public:
  LaneFinder(const std::string& file, Merger& merger) : file_(file), merger_(merger) {}

  Status take(const files::Line& line);
  Status finish();

 private:
  Status take_phrase(int line, files::Words words);
  MachineGpu& listed_gpu(int line);

  const std::string& file_;
  Merger& merger_;
  std::optional<Reading> reading_;
  std::optional<std::pair<int, MachineGpu>> heading_;  ///< Other output has such lines too, with no lanes below.
  int last_lane_ = -1;
  int highest_lane_ = -1;
};

/// The same, for `amd-smi topology`, whose rows and columns are bus ids.
class AmdTableFinder {
 public:
  AmdTableFinder(const std::string& file, Merger& merger) : file_(file), merger_(merger) {}

  Status take(const files::Line& line);
  Status finish();

 private:
  void take_row(int gpu, files::Words cells);

  const std::string& file_;
  Merger& merger_;
  std::optional<Reading> reading_;
  std::vector<std::string_view> bus_ids_;
  bool follows_title_ = false;
  bool is_access_ = false;
};

inline bool is_bus_id(std::string_view word) { return word.size() == 12 && word[4] == ':' && word[10] == '.'; }

}  // namespace rw::tool::paste
