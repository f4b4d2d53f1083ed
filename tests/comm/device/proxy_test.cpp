#include "comm/device/proxy.hpp"

#include "comm/device/fixture.hpp"
#include "comm/device/startup.hpp"

namespace rw::test {
namespace {

using gpu::kernels::SlotHeader;

/// Rank 0 has a real proxy whose kernel waits for step 1 of channel 0, and rank 1 answers with `header`.
void expect_refusal(const gpu::kernels::SlotHeader& header) {
  run_processes({2}, [&](int rank) {
    auto network = must(comm::Communicator::create(nullptr, process_environment));
    if (rank == 1) {
      host::Task task;
      must(network->tasks().send(task, &header, sizeof header, RW_U8, 0));
      must(network->engine().run(task));
      gpu::kernels::SlotHeader theirs{};
      must(network->tasks().recv(task, &theirs, sizeof theirs, RW_U8, 0));
      return must(network->engine().run(task));
    }
    const gpu::kernels::RankOptions options{0, 2, {2, 4}, std::chrono::seconds(60), 0b10};
    std::vector<gpu::kernels::Vector> staging(gpu::kernels::vectors_in(gpu::kernels::staging_bytes(options)));
    std::array<std::byte*, 2> arenas{};
    gpu::kernels::FailureRecord record{};
    const gpu::kernels::DeviceComm device_comm =
        gpu::kernels::wire_mesh(options, arenas, nullptr, &record, reinterpret_cast<std::byte*>(staging.data()));
    reinterpret_cast<gpu::kernels::SlotHeader*>(device_comm.outbox[1] + options.geometry.slot_offset(0, 1))->signal = 1;

    const comm::device::Proxy proxy(std::move(network), device_comm);
    const auto deadline = Deadline::after(std::chrono::seconds(10));
    while (gpu::kernels::read_failure(record, options).ok() && !deadline.passed()) sleep_seconds(0.001);
    EXPECT_THAT(proxy.check().message(), HasSubstr("rank 1 sent a slot that does not fit"));
  });
}

TEST(DeviceProxy, RefusesASlotThatDoesNotFitAndStopsTheKernels) {
  expect_refusal({.signal = 1, .channel = 4, .vectors = 0});
  expect_refusal({.signal = 1, .channel = 0, .vectors = 5});
  expect_refusal({.signal = 2, .channel = 0, .vectors = 0});
}

// Two hosts of two GPUs each, as the start-up would wire them.
TEST(DeviceProxy, CarriesSomePeersOfAKernelWhoseOthersAreMapped) {
  on_machine({4}, [](int rank) {
    const comm::device::GpuBootstrap bootstrap(must(comm::Communicator::create(nullptr, process_environment)));
    const std::vector<comm::device::RankGpu> gpus = {{0, "a", 3}, {0, "b", 3}, {2, "c", 3}, {2, "d", 3}};
    const auto context = must(gpu::backends::Context::open(*must(vendor::cuda::CudaDriver::shared()), rank));
    const auto probe = must(gpu::backends::BackendProbe::create(context, rank, 4));
    const auto backend = must(comm::device::KernelBackend::create(
        context, comm::device::options_for(rank, gpus, false, std::chrono::seconds(30))));
    must(backend->connect(must(bootstrap.share(must(backend->ticket())))));
    backend->start_proxy(must(bootstrap.communicator().split(0, 0)));
    EXPECT_TRUE(backend->shares_memory() && backend->is_proxied(rank ^ 2));
    EXPECT_FINE(probe->run(*backend, 1, false, Deadline::after(std::chrono::seconds(60))));
    must(bootstrap.share(rank));
  });
}

TEST(DeviceProxy, MayIdleForLongerThanTheTimeout) {
  run_on_gpus({2, {{"RANKWIRE_TRANSPORT", "tcp"}, {"RANKWIRE_TIMEOUT", "2"}}}, [](Workbench& bench) {
    sleep_seconds(2.3);
    EXPECT_FINE(compare_sums(bench, 100));
  });
}

}  // namespace
}  // namespace rw::test
