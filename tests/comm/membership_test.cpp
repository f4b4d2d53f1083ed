// Which processes on one host become one job.
#include <fstream>

#include "support/ranks.hpp"
#include "support/scratch_directory.hpp"
#include "util/socket.hpp"

namespace rw::test {
namespace {

using testing::HasSubstr;

struct HeldPort {
  Result<Socket> socket = Socket::bind({"127.0.0.1", 0});
  std::string number = std::to_string(socket->local_address().port);
};

void export_all(const Variables& variables) {
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
}

Job with_no_launcher(int processes) {
  return {processes,
          {{"RANK", ""},
           {"WORLD_SIZE", ""},
           {"LOCAL_WORLD_SIZE", ""},
           {"RANKWIRE_JOB_ID", ""},
           {"RANKWIRE_TIMEOUT", "10"}}};
}

void expect_sum(const rw_options* options, std::int32_t own, std::int32_t expected) {
  rw_comm* comm = nullptr;
  ASSERT_RW_OK(nullptr, rw_comm_create(options, &comm));
  EXPECT_RW_OK(comm, rw_all_reduce(comm, &own, &own, 1, RW_I32, RW_SUM, nullptr));
  EXPECT_EQ(own, expected);
  rw_comm_destroy(comm);
}

/// Two jobs of two ranks, in which the first to come are rank 0 of one and rank 1 of the other.
void expect_jobs_to_stay_apart(
    const std::function<Variables(const std::string& job, const std::string& rank)>& launch) {
  const HeldPort port;
  run_processes(with_no_launcher(4), [&](int process) {
    const int job = process / 2;
    export_all({{"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", port.number}});
    export_all(launch(std::to_string(job), std::to_string(process % 2)));
    if (process % 2 != job) sleep_seconds(0.3);
    expect_sum(nullptr, 1 << process, 0b11 << 2 * job);
  });
}

TEST(Membership, JobsAtOnePortAreToldApartByAnyIdTheyHave) {
  for (const char* allocation : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    expect_jobs_to_stay_apart([&](const auto& job, const auto& rank) -> Variables {
      return {{"RANK", rank}, {"WORLD_SIZE", "2"}, {allocation, job}};
    });
  }
  expect_jobs_to_stay_apart([](const auto& step, const auto& rank) -> Variables {
    return {{"RANK", rank},         {"WORLD_SIZE", "2"},           {"SLURM_JOB_ID", "7"},
            {"SLURM_PROCID", rank}, {"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_STEP_ID", step}};
  });
  // As in two like containers.
  expect_jobs_to_stay_apart([](const auto& job, const auto& rank) -> Variables {
    return {{"OMPI_COMM_WORLD_RANK", rank},
            {"OMPI_COMM_WORLD_SIZE", "2"},
            {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
            {"PMIX_NAMESPACE", "prterun-host-1@1"},
            {"PMIX_SERVER_URI2", "prterun-host-1@0.0;tcp4://127.0.0.1:4000" + job}};
  });
}

TEST(Membership, RanksOfOneJobMayComeFromSeveralStepsAndRestarts) {
  const HeldPort port;
  run_processes(with_no_launcher(2), [&](int process) {
    const std::string own = std::to_string(process);
    export_all({{"RANK", own},
                {"WORLD_SIZE", "2"},
                {"MASTER_ADDR", "127.0.0.1"},
                {"MASTER_PORT", port.number},
                {"TORCHELASTIC_RUN_ID", "job"},
                {"TORCHELASTIC_RESTART_COUNT", own},
                {"SLURM_JOB_ID", "7"},
                {"SLURM_PROCID", "0"},
                {"SLURM_STEP_NUM_TASKS", "1"},
                {"SLURM_STEP_ID", own}});
    expect_sum(nullptr, 1 << process, 3);
  });
}

TEST(Membership, AStrangerOfAnotherSizeCannotEndAJobThatOnlyItsPortNames) {
  const HeldPort port;
  const SharedMoment turned_away;
  run_processes(with_no_launcher(3), [&](int process) {
    export_all({{"RANK", process == 0 ? "0" : "1"},
                {"WORLD_SIZE", process == 2 ? "4" : "2"},
                {"MASTER_ADDR", "127.0.0.1"},
                {"MASTER_PORT", port.number}});
    if (process == 1) turned_away.await();
    if (process != 2) return expect_sum(nullptr, 1 << process, 3);
    sleep_seconds(0.3);
    rw_comm* comm = nullptr;
    EXPECT_EQ(rw_comm_create(nullptr, &comm), RW_ERROR_MISMATCH);
    EXPECT_THAT(rw_last_error(nullptr), HasSubstr("turned rank 1 away: ranks disagree on the number of ranks"));
    turned_away.mark();
  });
}

TEST(Membership, KnowingTheIdOfALaunchersJobIsNotEnough) {
  for (const char* secret : {"RANKWIRE_RUN_KEY", "OMPI_MCA_orte_precondition_transports"}) {
    const SharedMoment turned_away;
    const std::string job = std::to_string(::getpid());
    run_processes(with_no_launcher(3), [&](int process) {
      export_all({{"OMPI_COMM_WORLD_RANK", process == 0 ? "0" : "1"},
                  {"OMPI_COMM_WORLD_SIZE", "2"},
                  {"RANKWIRE_JOB_ID", job},
                  {secret, process == 2 ? "" : job + ":secret"}});
      if (process == 1) turned_away.await();
      if (process != 2) return expect_sum(nullptr, 1 << process, 3);
      sleep_seconds(0.3);
      rw_comm* comm = nullptr;
      EXPECT_EQ(rw_comm_create(nullptr, &comm), RW_ERROR_MISMATCH);
      turned_away.mark();
    });
  }
}

/// Holds its one key in a file.
class FileStore : public testing::Test {
 protected:
  rw_options options_for(int rank) {
    rw_options options = RW_OPTIONS_INIT;
    options.rank = rank;
    options.size = 2;
    options.store = {this, set, get};
    return options;
  }

 private:
  std::string path_of(std::string key) const {
    std::ranges::replace(key, '/', '_');
    return directory_.path() + '/' + key;
  }

  static int set(void* self, const char* key, const void* value, std::size_t bytes) {
    const std::string path = static_cast<FileStore*>(self)->path_of(key);
    std::ofstream(path + ".part") << std::string_view(static_cast<const char*>(value), bytes);
    return std::rename((path + ".part").c_str(), path.c_str());
  }

  static int get(void* self, const char* key, void* value, std::size_t capacity, std::size_t* bytes, double seconds) {
    for (const auto deadline = Deadline::after(from_seconds(seconds)); !deadline.passed(); sleep_seconds(0.01)) {
      std::ifstream file(static_cast<FileStore*>(self)->path_of(key));
      *bytes = file.readsome(static_cast<char*>(value), static_cast<std::streamsize>(capacity));
      if (*bytes != 0) return 0;
    }
    return 1;
  }

  ScratchDirectory directory_;
};

TEST_F(FileStore, ItAloneDefinesTheJobWhoeverStartedTheRanks) {
  const std::array<Variables, 2> launches = {
      Variables{{"RANK", "0"},
                {"WORLD_SIZE", "1"},
                {"LOCAL_WORLD_SIZE", "1"},
                {"TORCHELASTIC_RUN_ID", "trainer"},
                {"MASTER_ADDR", "localhost"},
                {"SLURM_JOB_ID", "1"}},
      Variables{{"RANKWIRE_JOB_ID", "run"}, {"RANKWIRE_RUN_KEY", "run:secret"}, {"SLURM_JOB_ID", "2"}}};
  run_processes(with_no_launcher(2), [&](int rank) {
    export_all(launches[rank]);
    const rw_options options = options_for(rank);
    expect_sum(&options, 1 << rank, 3);
  });
}

TEST_F(FileStore, AKeyThatADeadRankZeroLeftIsReadAgain) {
  run_processes(with_no_launcher(1), [&](int) {
    rw_options options = options_for(0);
    options.timeout = 0.1;
    rw_comm* comm = nullptr;
    EXPECT_EQ(rw_comm_create(&options, &comm), RW_ERROR_TIMEOUT);
  });
  run_processes(with_no_launcher(2), [&](int rank) {
    if (rank == 0) sleep_seconds(0.3);
    const rw_options options = options_for(rank);
    expect_sum(&options, 1 << rank, 3);
  });
}

}  // namespace
}  // namespace rw::test
