// Steps that the tests of running jobs share.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "support/ranks.hpp"
#include "support/scratch_directory.hpp"
#include "util/text.hpp"

namespace rw::test {

inline Comm split_off(rw_comm* parent, int color, const char* name = nullptr) {
  rw_comm* child = nullptr;
  EXPECT_RW_OK(parent, rw_comm_split(parent, color, 0, &child));
  if (child != nullptr && name != nullptr) {
    EXPECT_RW_OK(child, rw_comm_set_name(child, name));
  }
  return {child, rw_comm_destroy};
}

inline rw_status receive_from(rw_comm* comm, int peer) {
  char byte = 0;
  return rw_recv(comm, &byte, 1, RW_U8, peer, nullptr);
}

/// The lines that all ranks of the job write to standard error.
inline std::vector<std::string> log_of(const Job& job, const std::function<void(rw_comm*, int)>& body) {
  const ScratchDirectory directory;
  run_processes(job, [&](int rank) {
    ::dup2(::open((directory.path() + "/log").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    body(comm, rank);
    rw_comm_destroy(comm);
  });
  const std::string text = directory.read("/log");
  const std::vector<std::string_view> lines = split(text, '\n');
  return {lines.begin(), lines.end()};
}

}  // namespace rw::test
