// Runs a test body in several real processes.
#pragma once

#include <gmock/gmock.h>
#include <rankwire/rankwire.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "util/deadline.hpp"
#include "util/settings.hpp"

namespace rw::test {

using Comm = std::unique_ptr<rw_comm, void (*)(rw_comm*)>;
using Variables = std::map<std::string, std::string>;

Environment environment_of(Variables variables);

inline std::ptrdiff_t entries_in(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

struct Job {
  int size = 2;
  Variables variables = {};    ///< Beside RANK, WORLD_SIZE and a fresh job id. An empty value unsets.
  std::set<int> victims = {};  ///< Ranks that die or stop on purpose. They are killed once the others have ended.
};

/// Forks one process for each rank and fails the test if any but a victim fails, crashes or outlasts a watchdog.
void run_processes(const Job& job, const std::function<void(int rank)>& body);

/// The same, with a communicator made before the body and destroyed after it.
void run_ranks(const Job& job, const std::function<void(rw_comm* comm, int rank)>& body);

/// A moment that one rank marks and others see. Make it before the ranks.
class SharedMoment {
 public:
  SharedMoment();
  SharedMoment(const SharedMoment&) = delete;
  SharedMoment& operator=(const SharedMoment&) = delete;
  ~SharedMoment();

  void mark() const;
  void await() const;
  double seconds_since() const;

 private:
  Clock::rep* ticks_;
};

void sleep_seconds(double seconds);

/// Has another process stop this one after so many seconds, and continue it `seconds` later.
void pause_this_process(double after, double seconds);

/// Polls rw_comm_check for up to a second.
rw_status await_failure(rw_comm* comm);

std::vector<int> culprits(const rw_comm* comm);

}  // namespace rw::test

#define EXPECT_RW_OK(comm, call) EXPECT_EQ(call, RW_OK) << rw_last_error(comm)
#define ASSERT_RW_OK(comm, call) ASSERT_EQ(call, RW_OK) << rw_last_error(comm)
