// One rank of a program for NCCL, on the fake driver, under any launcher and on any network. Rankwire's own library
// hands the unique id round, where nccl-tests has MPI.
//   dropin_rank replay    llama.cpp's and nccl-tests' calls
//   dropin_rank pairs     the same, with a communicator for each two neighbours
//   dropin_rank bench     the host's time for a call that is passed on, beside that of the same call made on NCCL
#include <dlfcn.h>
#include <rankwire/rankwire.hpp>

#include "dropin/client.hpp"
#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"

extern "C" ncclResult_t ncclParamGetParameter(const char* key, const char** value, int* length);

namespace rw::test {
namespace {

void bench(Client& client) {
  constexpr int kCalls = 200'000;
  const char* path = nullptr;
  int length = 0;
  check(ncclParamGetParameter("RANKWIRE_NCCL_LIBRARY", &path, &length));
  const auto direct = reinterpret_cast<decltype(&ncclAllReduce)>(::dlsym(::dlopen(path, RTLD_NOW), "ncclAllReduce"));
  std::byte* const buffer = client.upload(Bytes(8));
  std::array<std::vector<double>, 2> nanoseconds;
  for (int round = 0; round < 22; ++round) {
    const auto all_reduce = round % 2 == 0 ? direct : &ncclAllReduce;
    const Clock::time_point start = Clock::now();
    for (int call = 0; call < kCalls; ++call)
      check(all_reduce(buffer, buffer, 1 << 24, ncclFloat, ncclSum, client.comm, client.stream));
    nanoseconds[round % 2].push_back(to_seconds(Clock::now() - start) * 1e9 / kCalls);
  }
  for (std::vector<double>& times : nanoseconds) std::ranges::sort(times);
  fmt::print("rank {}: NCCL alone {:.0f} ns, through the drop-in {:.0f} ns\n", client.rank, nanoseconds[0][5],
             nanoseconds[1][5]);
}

void run(std::string_view what) {
  fake_cuda::machine().multiprocessors = 2;
  fake_cuda::machine().gpus = 16;
  const rankwire::Comm launcher;
  const int size = what == "pairs" ? 2 : launcher.size();
  Client client(launcher.rank() % size, size, launcher.rank());
  std::vector<ncclUniqueId> ids(launcher.size());
  if (client.rank == 0) check(ncclGetUniqueId(&ids[launcher.rank()]));
  rw_all_gather(launcher.handle(), &ids[launcher.rank()], ids.data(), sizeof ids[0], RW_U8, nullptr);
  const ncclUniqueId id = ids[launcher.rank() - client.rank];
  const vendor::cuda::CudaScope scope = client.enter();
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = 8;
  check(ncclCommInitRankConfig(&client.comm, client.size, id, client.rank, &config));
  if (what == "bench") {
    bench(client);
  } else {
    replay_llama_cpp({&client, 1});
    replay_nccl_tests({&client, 1}, std::array{ncclFloat}, 65);
    fmt::print("rank {}: the replays are right, and NCCL launched {} groups\n", client.rank, groups_of_nccl());
  }
  rw_barrier(launcher.handle(), nullptr);
  check(ncclCommDestroy(client.comm));
}

}  // namespace
}  // namespace rw::test

int main(int count, char** words) try {
  rw::test::run(count > 1 ? words[1] : "");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
