// Runs the kernels' bodies, on the fake driver, through the real proxy and whatever links the job gets. It needs only a
// launcher's variables, and exits 0 if every byte is the host's and every peer on another host was reached through the
// proxy. Two ranks of a host share each GPU, so that a host of three has both other transports.
#include <rankwire/rankwire.hpp>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "hardware/workbench.hpp"
#include "util/settings.hpp"

namespace rw::gpu {
namespace {

/// Small enough for an emulated CPU.
constexpr std::size_t kCount = 301;

/// More than one slot, so that a two-shot and several channels are used.
constexpr std::size_t kLargeCount = 40'001;

Status run() {
  fake_cuda::machine().multiprocessors = 2;
  rw_options options = RW_OPTIONS_INIT;
  const auto number = [](const char* name) { return std::stoi(process_environment(name).value_or("1")); };
  const int gpu = number("RANK") % number("LOCAL_WORLD_SIZE") / 2;
  fake_cuda::machine().gpus = 8;
  const std::string device_name = fmt::format("cuda:{}", gpu);
  options.device = device_name.c_str();
  const rankwire::Comm comm(options);
  for (int peer = 0; peer < comm.size(); ++peer) {
    if (peer == comm.rank()) continue;
    fmt::print("rank {} to rank {}: {} on {} ({})\n", comm.rank(), peer, comm.device_transport(peer),
               comm.transport(peer), comm.transport_reason(peer));
    if (comm.transport(peer) != std::string_view("shm") && comm.device_transport(peer) != std::string_view("proxy")) {
      return make_error(RW_ERROR_MISMATCH, "rank {} is not behind the proxy: {}", peer, comm.device_reason());
    }
  }

  RW_ASSIGN(const vendor::cuda::CudaDriver* driver, vendor::cuda::CudaDriver::shared());
  RW_ASSIGN(const auto device, vendor::cuda::CudaDevice::open(*driver, gpu));
  RW_ASSIGN(Workbench bench, Workbench::create(comm.handle(), *device, workbench_bytes(kLargeCount, comm.size())));
  RW_TRY(try_every_collective(bench, kCount));
  RW_TRY(try_sends(bench, kCount));
  RW_TRY(try_graph(bench, kCount));
  RW_TRY(bench.compare("a large sum", RW_F32, kLargeCount * sizeof(float), [&](std::byte* memory, void* stream) {
    return rw_all_reduce(comm.handle(), memory, memory, kLargeCount, RW_F32, RW_SUM, stream);
  }));
  RW_TRY(bench.check(rw_barrier(comm.handle(), nullptr)));
  fmt::print("rank {}: the device's bytes are the host's\n", comm.rank());
  return {};
}

}  // namespace
}  // namespace rw::gpu

int main() try {
  const rw::Status status = rw::gpu::run();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.error().message.c_str());
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
