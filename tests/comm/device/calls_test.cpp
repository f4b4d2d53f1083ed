#include <cstring>
#include <rankwire/rankwire.hpp>
#include <thread>

#include "comm/device/fixture.hpp"

namespace rw::test {
namespace {

class DeviceCalls : public testing::TestWithParam<Forced> {};

TEST_P(DeviceCalls, GiveTheHostsBitsForEveryCollectiveTypeAndOperation) {
  run_on_gpus({3, GetParam().variables()}, [](Workbench& bench) {
    expect_transport(bench, GetParam().name);
    EXPECT_FINE(try_every_reduction(bench, 1001));
    EXPECT_FINE(try_every_collective(bench, 1001));
    EXPECT_FINE(try_sends(bench, 1001));
    EXPECT_FINE(try_graph(bench, 1001));
    EXPECT_EQ(fake_nccl::reductions(), 0);
  });
}

TEST_P(DeviceCalls, PremultiplyAsTheHostDoes) {
  run_on_gpus({3, GetParam().variables()}, [](Workbench& bench) {
    EXPECT_FINE(try_factors(bench, 2501));  // Two blocks of 32-bit elements.
    EXPECT_EQ(fake_nccl::reductions(), 0);
  });
}

TEST_P(DeviceCalls, CarryMessagesOfManySlots) {
  const auto widen = [](int) { fake_cuda::machine().multiprocessors = 4; };  // Two pair channels.
  run_on_gpus({2, GetParam().variables({{"RANKWIRE_SCHEDULE", "two-shot"}}), "dgx1", widen}, [](Workbench& bench) {
    EXPECT_FINE(try_every_collective(bench, kLargeCount));
    EXPECT_FINE(try_sends(bench, kLargeCount));
  });
}

// Rank 1 makes no call until rank 0 has returned from all of its own.
TEST_P(DeviceCalls, DoNotBlockTheHostAndKeepTheirOrderAcrossStreams) {
  const SharedMoment enqueued;
  run_on_gpus({2, GetParam().variables()}, [&](Workbench& bench) {
    Application other(bench.rank());
    const std::vector<std::int32_t> ones(5000, 1);
    const std::size_t bytes = ones.size() * sizeof ones[0];
    must(bench.device().copy(bench.memory(), ones.data(), bytes, bench.stream()));
    must(bench.finish());
    if (bench.rank() == 1) enqueued.await();
    for (void* stream : std::initializer_list<void*>{other.stream(), RW_STREAM_DEFAULT, other.stream(),
                                                     CU_STREAM_PER_THREAD, bench.stream()}) {
      ASSERT_RW_OK(bench.comm(),
                   rw_all_reduce(bench.comm(), bench.memory(), bench.memory(), ones.size(), RW_I32, RW_SUM, stream));
    }
    enqueued.mark();
    ASSERT_EQ(bench.finish().message(), "");
    const std::vector<std::int32_t> expected(ones.size(), 32);
    EXPECT_EQ(std::memcmp(other.read(bench.memory(), bytes).data(), expected.data(), bytes), 0);
  });
}

// Rank 0 receives a number, adds rank 1's copy to it and sends the sum back, each on a stream of its own.
TEST_P(DeviceCalls, KeepSendsReceivesAndCollectivesInOneOrderByDefaultAndUnderNccl) {
  const SharedMoment enqueued;
  const GpuJob job{2, GetParam().variables()};
  const bool is_nccl = GetParam().name == std::string_view("nccl");
  run_on_gpus(is_nccl ? with_independent_sends(job) : job, [&](Workbench& bench) {
    rw_comm* const comm = bench.comm();
    Application first(bench.rank());
    const Application last(bench.rank());
    std::byte* const number = first.upload({std::byte(bench.rank() == 0 ? 0 : 21), std::byte{0}});
    if (bench.rank() == 0) {
      ASSERT_RW_OK(comm, rw_recv(comm, number, 1, RW_U8, 1, first.stream()));
      ASSERT_RW_OK(comm, rw_all_reduce(comm, number, number, 1, RW_U8, RW_SUM, bench.stream()));
      ASSERT_RW_OK(comm, rw_send(comm, number, 1, RW_U8, 1, last.stream()));
      enqueued.mark();
      return last.wait();
    }
    enqueued.await();
    sleep_seconds(0.05);  // for a call that is out of order to read its input
    ASSERT_RW_OK(comm, rw_send(comm, number, 1, RW_U8, 0, first.stream()));
    ASSERT_RW_OK(comm, rw_all_reduce(comm, number, number, 1, RW_U8, RW_SUM, first.stream()));
    ASSERT_RW_OK(comm, rw_recv(comm, number + 1, 1, RW_U8, 0, first.stream()));
    EXPECT_EQ(first.read(number, 2), Bytes(2, std::byte{42}));
  });
}

TEST_P(DeviceCalls, AGroupSendsWhatABufferHeldBeforeItsReceives) {
  run_on_gpus({2, GetParam().variables()}, [](Workbench& bench) {
    constexpr std::size_t kBytes = 300'000;
    constexpr std::size_t kShift = 200'000;
    Application gpu(bench.rank());
    const auto content = [](int rank) { return gpu::make_operands(RW_U8, kBytes + kShift, 2, 7)[rank]; };
    for (const int peer : {1 - bench.rank(), bench.rank()}) {
      for (const auto& [from, to] : {std::pair<std::size_t, std::size_t>{0, 0}, {0, kShift}, {kShift, 0}}) {
        std::byte* const buffer = gpu.upload(content(bench.rank()));
        rw_group_start(bench.comm());
        rw_recv(bench.comm(), buffer + to, kBytes, RW_U8, peer, gpu.stream());
        rw_send(bench.comm(), buffer + from, kBytes, RW_U8, peer, gpu.stream());
        ASSERT_RW_OK(bench.comm(), rw_group_end(bench.comm()));
        Bytes expected = content(bench.rank());
        std::copy_n(content(peer).data() + from, kBytes, expected.data() + to);
        EXPECT_TRUE(gpu.read(buffer, expected.size()) == expected) << "from " << from << " to " << to;
      }
    }
  });
}

TEST_P(DeviceCalls, RunWithAThreadForEachGpuAndLeakNothing) {
  on_machine({1, GetParam().variables()}, [](int) {
    const auto be_rank = [](int rank) {
      rw_options options = RW_OPTIONS_INIT;
      options.rank = rank;
      options.size = 3;
      rw_comm* comm = nullptr;
      ASSERT_RW_OK(nullptr, create_on_gpu(rank, &comm, options));
      with_workbench(comm, rank, [](Workbench& bench) {
        expect_transport(bench, GetParam().name);
        EXPECT_FINE(try_sends(bench, 100));
        EXPECT_FINE(try_graph(bench, 100));
      });
      rw_comm_destroy(comm);
    };
    {
      const std::array<std::jthread, 3> threads = {std::jthread(be_rank, 0), std::jthread(be_rank, 1),
                                                   std::jthread(be_rank, 2)};
    }
    EXPECT_EQ(fake_cuda::live_objects(), 0);
  });
}

INSTANTIATE_TEST_SUITE_P(Paths, DeviceCalls, testing::Values(kPeer, kBoth, kNccl, kStaged, kProxy), name_of_path);

TEST(Device, RefusesAGroupWhoseBytesWouldDependOnTiming) {
  run_on_gpus({2}, [](Workbench& bench) {
    rw_comm* const comm = bench.comm();
    const int peer = 1 - bench.rank();
    rw_group_start(comm);
    rw_recv(comm, bench.memory(), 8, RW_U8, peer, bench.stream());
    rw_recv(comm, bench.memory() + 7, 8, RW_U8, peer, bench.stream());
    EXPECT_EQ(rw_group_end(comm), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(rw_last_error(comm), HasSubstr(fmt::format("receives from rank {0} and from rank {0} overlap", peer)));

    rw_group_start(comm);
    rw_send_recv(comm, bench.memory(), 8, peer, bench.memory() + 1024, 8, peer, RW_U8, bench.stream());
    sum(bench);
    EXPECT_EQ(rw_group_end(comm), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("overlaps a buffer of the all_reduce after it"));
    EXPECT_FINE(compare_sums(bench, 100));
  });
}

TEST(Device, RefusesAFactorThatTheGpuCannotReadOrThatItsGroupReceives) {
  run_on_gpus({2}, [](Workbench& bench) {
    rw_comm* const comm = bench.comm();
    const int peer = 1 - bench.rank();
    const auto sum_with = [&](const void* factor) {
      EXPECT_RW_OK(comm, rw_comm_set_factor(comm, factor, RW_F32, RW_READ_BY_CALL));
      return rw_all_reduce(comm, bench.memory(), bench.memory(), 100, RW_F32, RW_PREMUL_SUM, bench.stream());
    };
    const float on_host = 2;
    EXPECT_EQ(sum_with(&on_host), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("factor is not memory that GPU"));

    rw_group_start(comm);
    rw_send_recv(comm, bench.memory() + 2048, 1, peer, bench.memory() + 1027, 1, peer, RW_U8, bench.stream());
    sum_with(bench.memory() + 1024);
    EXPECT_EQ(rw_group_end(comm), RW_ERROR_INVALID_ARGUMENT);
    EXPECT_THAT(rw_last_error(comm), HasSubstr("overlaps a buffer of the all_reduce after it"));
    EXPECT_FINE(compare_sums(bench, 100));
  });
}

TEST(Device, NcclsOwnSumTakesTheProducts) {
  run_on_gpus({2, kNccl.variables({{"RANKWIRE_REDUCTION", "fastest"}})}, [](Workbench& bench) {
    const int before = fake_nccl::reductions();
    const float factor = 2.5F + static_cast<float>(bench.rank());
    ASSERT_RW_OK(bench.comm(), rw_comm_set_factor(bench.comm(), &factor, RW_F32, RW_READ_NOW));
    EXPECT_FINE(bench.compare("sum", RW_F32, 400, [&](std::byte* memory, void* stream) {
      return rw_all_reduce(bench.comm(), memory, memory, 100, RW_F32, RW_PREMUL_SUM, stream);
    }));
    EXPECT_EQ(fake_nccl::reductions(), before + 1);
  });
}

TEST(Device, AnOlderNcclNeverUsesTheStorageOfAThreadThatHasEnded) {
  for (const int version : {21903, 22501, 22602}) {
    const auto install = [=](int) { fake_nccl::behaviour().version = version; };
    run_on_gpus({2, kNccl.variables({{"NCCL_COMM_BLOCKING", "0"}}), "pcie", install}, [](Workbench& bench) {
      EXPECT_FINE(try_graph(bench, 100));
      for (int i = 0; i < 2; ++i) std::thread([&] { EXPECT_FINE(compare_sums(bench, 100)); }).join();
    });
  }
}

// The blocks of all their directions must be resident together.
TEST(Device, RanksThatShareASmallGpuCanAllSendToEachOther) {
  on_machine({1, {{"RANKWIRE_TIMEOUT", "10"}}}, [](int) {
    std::array<std::jthread, 3> threads;
    for (int rank = 0; rank < 3; ++rank) {
      threads[rank] = std::jthread([rank] {
        rw_options options = RW_OPTIONS_INIT;
        options.rank = rank;
        options.size = 3;
        rw_comm* comm = nullptr;
        ASSERT_RW_OK(nullptr, create_on_gpu(0, &comm, options));
        with_workbench(comm, 0, [](Workbench& bench) { EXPECT_FINE(try_sends(bench, 100)); });
        rw_comm_destroy(comm);
      });
    }
  });
}

TEST(Device, ALoneRankNeedsNoPeer) {
  run_on_gpus({1}, [](Workbench& bench) {
    EXPECT_FINE(try_every_collective(bench, 100));
    EXPECT_FINE(try_factors(bench, 100));
    EXPECT_FINE(try_sends(bench, 100));
  });
}

TEST(Device, NcclFoldsAMessageLargerThanItsScratchInChunks) {
  on_machine({2, {{"RANKWIRE_TRANSPORT", "nccl"}}}, [](int rank) {
    constexpr std::size_t kCount = (std::size_t{17} << 20) / sizeof(std::int64_t);
    std::vector<std::int64_t> values(kCount);
    for (std::size_t i = 0; i < kCount; ++i) values[i] = static_cast<std::int64_t>(i) * (rank + 1);
    const Application gpu(rank);
    const vendor::cuda::CudaScope scope = gpu.device().enter();
    rankwire::Comm comm;
    const rankwire::Buffer buffer = comm.alloc_device(kCount * sizeof values[0]);
    must(gpu.device().copy(buffer.data(), values.data(), kCount * sizeof values[0], gpu.stream()));
    comm.all_reduce(buffer.data<std::int64_t>(), buffer.data<std::int64_t>(), kCount, RW_SUM, gpu.stream());
    must(gpu.device().copy(values.data(), buffer.data(), kCount * sizeof values[0], gpu.stream()));
    gpu.wait();
    for (std::size_t i = 0; i < kCount; ++i) ASSERT_EQ(values[i], 3 * i);
  });
}

TEST(Device, TheFirstCallStartsTheCurrentGpuEvenInsideACapture) {
  on_machine({2, {}, "nvswitch"}, [](int rank) {
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    EXPECT_EQ(rw_comm_device_reason(comm), nullptr);
    EXPECT_EQ(fake_cuda::live_objects(), 0) << "a job on host memory must not touch CUDA";
    with_workbench(comm, 5 - rank, [](Workbench& bench) {
      const vendor::cuda::CudaScope scope = bench.device().enter();
      EXPECT_FINE(try_graph(bench, 100));
      expect_transport(bench, "peer");
    });
    rw_comm_destroy(comm);
  });
}

TEST(Device, ASplitKeepsEachRanksGpu) {
  run_on_gpus({4, {}, "bridged"}, [](Workbench& parent) {
    EXPECT_STREQ(rw_comm_device_transport(parent.comm(), parent.rank() ^ 2), "staged");
    rw_comm* child = nullptr;
    ASSERT_RW_OK(parent.comm(), rw_comm_split(parent.comm(), parent.rank() / 2, -parent.rank(), &child));
    with_workbench(child, parent.rank(), [](Workbench& bench) {
      expect_transport(bench, "peer");
      EXPECT_FINE(compare_sums(bench, 100));
    });
    rw_comm_destroy(child);
  });
}

TEST(Device, AllocatesZeroedMemoryAndRefusesBadCallsByName) {
  run_on_gpus({2}, [](Workbench& bench) {
    rw_comm* const comm = bench.comm();
    const Application gpu(bench.rank());
    void* buffer = nullptr;
    ASSERT_RW_OK(comm, rw_alloc_device(comm, 1000 + bench.rank(), &buffer));
    EXPECT_EQ(gpu.read(buffer, 1000), Bytes(1000));
    EXPECT_RW_OK(comm, rw_free(comm, buffer));

    const auto expect_refused = [&](rw_status status, const char* words) {
      EXPECT_EQ(status, RW_ERROR_INVALID_ARGUMENT) << words;
      EXPECT_THAT(rw_last_error(comm), HasSubstr(words));
    };
    float on_host = 0;
    std::byte* const memory = bench.memory();
    expect_refused(rw_free(comm, buffer), "has been freed");
    expect_refused(rw_alloc_device(comm, SIZE_MAX, &buffer), "more than memory can hold");
    expect_refused(rw_all_reduce(comm, memory, &on_host, 1, RW_F32, RW_SUM, bench.stream()),
                   "out is not memory that GPU");
    expect_refused(rw_send(comm, memory, 1, RW_F32, bench.rank(), bench.stream()),
                   "a send to oneself needs its receive");

    rw_group_start(comm);
    for (int i = 0; i < 129; ++i) rw_send(comm, memory, 1, RW_F32, 1 - bench.rank(), bench.stream());
    expect_refused(rw_recv(comm, memory, 1, RW_F32, 0, gpu.stream()), "stream differs");
    expect_refused(rw_group_end(comm), "the most is 128");
    EXPECT_FINE(compare_sums(bench, 100));
  });
}

}  // namespace
}  // namespace rw::test
