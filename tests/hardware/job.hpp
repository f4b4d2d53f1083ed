// Jobs on the public API. Each runs in processes of its own, copies of this program, so that one that hangs or crashes
// costs only its own rows.
#pragma once

#include <map>
#include <span>
#include <string>

#include "hardware/table.hpp"
#include "util/deadline.hpp"

namespace rw::gpu {

struct Job {
  std::string title;  ///< Starts each row's name.
  std::string rows;   ///< Which of the rows in api_rows.cpp, separated by commas.
  std::string path;   ///< What rw_comm_device_transport must say; "any" if the library may choose.
  int processes = 1;
  int threads = 1;         ///< Ranks in each process.
  bool shares_gpu = true;  ///< All ranks on GPU 0, or rank r on GPU r.
  std::map<std::string, std::string> variables = {};
};

/// Starts the job's processes, and passes rank 0's rows on to `table`. None outlives the call.
void run_job(const Job& job, Table& table);

/// The other end: `arguments` are those that run_job() put after --worker.
int run_worker(std::span<char*> arguments);

/// Runs the rows as one rank of a job that a launcher started. Gives the exit status.
int run_as_launched_rank();

}  // namespace rw::gpu
