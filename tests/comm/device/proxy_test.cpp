#include "comm/device/proxy.hpp"

#include "comm/device/fixture.hpp"
#include "comm/device/startup.hpp"

namespace rw::test {
namespace {

using gpu::SlotHeader;

/// Rank 0 has a real proxy whose kernel waits for step 1 of channel 0, and rank 1 answers with `header`.
void expect_refusal(const SlotHeader& header) {
  run_processes({2}, [&](int rank) {
    auto network = must(Communicator::create(nullptr, process_environment));
    if (rank == 1) {
      Task task;
      must(network->tasks().send(task, &header, sizeof header, RW_U8, 0));
      must(network->engine().run(task));
      SlotHeader theirs{};
      must(network->tasks().recv(task, &theirs, sizeof theirs, RW_U8, 0));
      return must(network->engine().run(task));
    }
    const gpu::RankOptions options{0, 2, {2, 4}, std::chrono::seconds(60), 0b10};
    std::vector<gpu::Vector> staging(gpu::vectors_in(staging_bytes(options)));
    std::array<std::byte*, 2> arenas{};
    gpu::FailureRecord record{};
    const gpu::DeviceComm device_comm =
        wire_mesh(options, arenas, nullptr, &record, reinterpret_cast<std::byte*>(staging.data()));
    reinterpret_cast<SlotHeader*>(device_comm.outbox[1] + options.geometry.slot_offset(0, 1))->signal = 1;

    const gpu::Proxy proxy(std::move(network), device_comm);
    const auto deadline = Deadline::after(std::chrono::seconds(10));
    while (read_failure(record, options).ok() && !deadline.passed()) sleep_seconds(0.001);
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
    const gpu::GpuBootstrap bootstrap(must(Communicator::create(nullptr, process_environment)));
    const std::vector<gpu::RankGpu> gpus = {{0, "a", 3}, {0, "b", 3}, {2, "c", 3}, {2, "d", 3}};
    const auto context = must(gpu::Context::open(*must(CudaDriver::shared()), rank));
    const auto probe = must(gpu::BackendProbe::create(context, rank, 4));
    const auto backend =
        must(gpu::KernelBackend::create(context, options_for(rank, gpus, false, std::chrono::seconds(30))));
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
