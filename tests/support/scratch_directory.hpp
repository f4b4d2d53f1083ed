#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "util/random.hpp"

namespace rw {

/// A directory that lasts for one test. Paths in it start with '/'.
class ScratchDirectory {
 public:
  ScratchDirectory() { std::filesystem::create_directory(path_); }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ~ScratchDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

  void write(const std::string& file, const std::string& contents) const { std::ofstream(place(file)) << contents; }
  void link(const std::string& file, const std::string& target) const {
    std::filesystem::create_symlink(target, place(file));
  }

  std::string read(const std::string& file) const {
    std::ostringstream contents;
    contents << std::ifstream(path_ + file).rdbuf();
    return contents.str();
  }

 private:
  std::filesystem::path place(const std::string& file) const {
    std::filesystem::path full = path_ + file;
    std::filesystem::create_directories(full.parent_path());
    return full;
  }

  std::string path_ = std::filesystem::temp_directory_path() / ("rankwire-test-" + random_name());
};

}  // namespace rw
