// Jobs for NCCL on a fake machine. Rank r has GPU r, and is a process unless a test says otherwise.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include "dropin/client.hpp"
#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "fakes/nvml/fake_nvml.hpp"
#include "support/ranks.hpp"
#include "support/scratch_directory.hpp"
#include "util/text.hpp"

namespace rw::test {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// Counts of floats below and above the limit of any machine here.
inline constexpr std::size_t kSmall = 100;
inline constexpr std::size_t kLarge = 70'000;

inline Variables alone() { return {{"RANKWIRE_NCCL_LIBRARY", "none"}}; }

struct NcclJob {
  int size = 2;
  Variables variables = {};
  std::set<int> victims = {};
  std::string machine = "pcie";
  bool is_blocking = true;
};

/// Hands rank 0's id to the others.
class SharedId {
 public:
  ncclUniqueId get(int rank, ncclResult_t (*make)(ncclUniqueId*) = ncclGetUniqueId) const {
    if (rank == 0) {
      check(make(id_.get()));
      is_made_.mark();
    }
    is_made_.await();
    return *id_;
  }

 private:
  std::shared_ptr<ncclUniqueId> id_{
      static_cast<ncclUniqueId*>(
          ::mmap(nullptr, sizeof(ncclUniqueId), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
      [](ncclUniqueId* id) { ::munmap(id, sizeof *id); }};
  SharedMoment is_made_;
};

/// Runs `body` with the machine in place. Gives the lines that the ranks write to standard error.
inline std::vector<std::string> on_machine(const NcclJob& job, const std::function<void(int)>& body) {
  const ScratchDirectory directory;
  run_processes({job.size, job.variables, job.victims}, [&](int rank) {
    ::dup2(::open((directory.path() + "/log").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
    ::setenv("XDG_CONFIG_HOME", "/nonexistent", 1);
    fake_cuda::machine().gpus = 8;
    fake_nvml::install(fake_nvml::machine(job.machine));
    body(rank);
  });
  const std::string text = directory.read("/log");
  const std::vector<std::string_view> lines = split(text, '\n');
  return {lines.begin(), lines.end()};
}

/// The body may end the communicator itself, and then sets it to null.
inline std::vector<std::string> run_clients(const NcclJob& job, const std::function<void(Client&)>& body) {
  const SharedId id;
  return on_machine(job, [&](int rank) {
    Client client(rank, job.size, rank);
    const vendor::cuda::CudaScope scope = client.enter();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = job.is_blocking ? 1 : 0;
    const ncclResult_t begun = ncclCommInitRankConfig(&client.comm, job.size, id.get(rank), rank, &config);
    check(settle(client.comm, begun));
    body(client);
    if (client.comm != nullptr) check(ncclCommDestroy(client.comm));
  });
}

/// Who ran some calls: how many kernels we launched, and how many groups NCCL did.
inline std::pair<int, int> launches_of(const std::function<void()>& calls) {
  const std::pair<int, int> before = {fake_cuda::counts().launches, groups_of_nccl()};
  calls();
  return {fake_cuda::counts().launches - before.first, groups_of_nccl() - before.second};
}

inline constexpr std::pair kByUs = {1, 0};
inline constexpr std::pair kByNccl = {0, 1};

inline std::pair<int, int> who_sums(Client& client, std::size_t count) {
  return launches_of([&] { client.sum(count); });
}

}  // namespace rw::test
