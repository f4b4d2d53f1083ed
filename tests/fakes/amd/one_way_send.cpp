// One rank of a job in which rank 0 sends from its GPU to the last rank's, and the ranks between take no part.
#include <cstdio>

#include "rankwire/devices/accelerator.hpp"

namespace rw {
namespace {

Status send_and_check() {
  RW_ASSIGN(const tool::devices::Team job, tool::devices::Team::join(nullptr));
  RW_ASSIGN(const auto gpu, tool::devices::open_accelerator(job.rank(), std::chrono::seconds(20)));
  const bool had_communicator = gpu->has_vendor_communicator(job);
  RW_ASSIGN(const auto collectives, tool::devices::make_backend(job, gpu.get()));
  std::string text = job.rank() == 0 ? "from rank 0" : "-----------";
  RW_ASSIGN(const auto memory, gpu->allocate(text.size()));
  RW_TRY(gpu->copy(memory.get(), text.data(), text.size()));
  for (int call = 0; call < 2; ++call) {
    if (job.rank() == 0) RW_TRY(collectives->send(memory.get(), text.size(), job.size() - 1));
    if (job.rank() == job.size() - 1) RW_TRY(collectives->receive(memory.get(), text.size(), 0));
  }
  RW_TRY(collectives->finish());
  RW_TRY(gpu->copy(text.data(), memory.get(), text.size()));
  fmt::print("rank {} holds '{}'; communicator: {}, then {}\n", job.rank(), text, had_communicator,
             gpu->has_vendor_communicator(job));
  return job.barrier();
}

}  // namespace
}  // namespace rw

int main() {
  const rw::Status status = rw::send_and_check();
  std::fputs(status.message().c_str(), stderr);
  return status.ok() ? 0 : 1;
}
