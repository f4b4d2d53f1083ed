#include <future>

#include "dropin/fixture.hpp"

namespace rw::test {
namespace {

constexpr std::array kAllTypes = {ncclInt8,    ncclUint8,   ncclInt32,    ncclUint32,     ncclInt64,      ncclUint64,
                                  ncclFloat16, ncclFloat64, ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2, ncclFloat32};

TEST(DropIn, TakesSmallCallsAndPassesTheRestOn) {
  const auto log = run_clients({3}, [](Client& client) {
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(who_sums(client, kSmall), kByUs);
      EXPECT_EQ(who_sums(client, kLarge), kByNccl);
    }
    std::byte* const buffer = client.upload(Bytes(800));
    const auto integer_average = [&] {
      check(ncclAllReduce(buffer, buffer, 8, ncclInt32, ncclAvg, client.comm, client.stream));
    };
    EXPECT_EQ(launches_of(integer_average), kByNccl);
    EXPECT_EQ(ncclAllReduce(buffer, buffer, 8, ncclFloat, static_cast<ncclRedOp_t>(77), client.comm, client.stream),
              ncclInvalidArgument);
    EXPECT_EQ(ncclCommFinalize(client.comm), ncclInvalidUsage);
    EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr("libnccl.so.2 has no function ncclCommFinalize"));
    client.sum(kSmall);
  });
  EXPECT_THAT(log, Each(HasSubstr("has no function ncclCommFinalize")));
}

TEST(DropIn, OnlyRecordsBehindAnNvswitchAndKeepsNoMemoryThere) {
  EXPECT_THAT(run_clients({.machine = "nvswitch"},
                          [](Client& client) {
                            EXPECT_EQ(fake_cuda::counts().launches, 0);
                            EXPECT_EQ(fake_cuda::counts().copies, 0);
                            EXPECT_EQ(who_sums(client, kSmall), kByNccl);
                          }),
              IsEmpty());
}

TEST(DropIn, LetsRanksDifferWhereNcclDoes) {
  EXPECT_THAT(
      run_clients({},
                  [](Client& client) {
                    const bool is_first = client.rank == 0;
                    std::byte* const buffer = client.upload(floats(2 * kSmall, client.rank));
                    if (is_first)
                      check(ncclAllReduce(nullptr, nullptr, 0, ncclFloat, ncclSum, client.comm, client.stream));
                    // Only one rank groups its calls, and the types differ. The stream is the default one.
                    if (is_first) check(ncclGroupStart());
                    check(ncclAllGather(buffer + client.rank * 4 * kSmall, buffer, is_first ? kSmall : 4 * kSmall,
                                        is_first ? ncclFloat : ncclUint8, client.comm, nullptr));
                    check(ncclBroadcast(buffer, buffer, is_first ? 1 : 4, is_first ? ncclFloat : ncclUint8, 0,
                                        client.comm, nullptr));
                    if (is_first) check(ncclGroupEnd());
                    client.wait(CU_STREAM_LEGACY);
                    EXPECT_EQ(client.read(buffer, 8 * kSmall),
                              elements(ncclFloat, 2 * kSmall, [](std::size_t i) { return i / kSmall; }));
                    sleep_seconds(0.4);
                  }),
      IsEmpty());
}

TEST(DropIn, ExactSumsHaveTheSameBitsAtAnySize) {
  for (NcclJob job :
       {NcclJob{3}, NcclJob{.size = 3, .machine = "nvswitch"}, NcclJob{3, {{"FAKE_CUDA_LACKS_KERNELS", "1"}}}}) {
    job.variables["RANKWIRE_REDUCTION"] = "exact";
    run_clients(job, [](Client& client) {
      const std::vector<Bytes> operands = gpu::make_operands(RW_F32, kLarge, 3, 7);
      const Bytes expected = gpu::fold_on_host(operands, RW_F32, RW_SUM);
      for (const std::size_t count : {kSmall, kLarge}) {
        std::byte* const buffer = client.upload(operands[client.rank]);
        check(ncclGroupStart());
        check(ncclAllReduce(buffer, buffer, count, ncclFloat, ncclSum, client.comm, client.stream));
        check(ncclGroupEnd());
        EXPECT_TRUE(client.read(buffer, 4 * count) == Bytes(expected.begin(), expected.begin() + 4 * count)) << count;
      }
      int excluded = 2;
      ncclComm_t smaller = nullptr;
      EXPECT_EQ(ncclCommShrink(client.comm, &excluded, 1, &smaller, nullptr, 0), ncclInvalidUsage);
      EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr("RANKWIRE_REDUCTION=exact"));
    });
  }
}

TEST(DropIn, AGroupWithARefusedCallFailsAndLaunchesNothing) {
  for (const Variables& variables : {Variables(), alone()}) {
    run_clients({2, variables}, [](Client& client) {
      const auto [ours, nccls] = launches_of([&] {
        check(ncclGroupStart());
        check(client.start_sum(kSmall, client.stream));
        EXPECT_EQ(ncclBcast(nullptr, 1, ncclFloat, 2, client.comm, client.stream), ncclInvalidArgument);
        EXPECT_EQ(ncclGroupEnd(), ncclInvalidArgument);
      });
      EXPECT_EQ(ours + nccls, 0);
      client.sum(kSmall);
    });
  }
}

TEST(DropIn, ReplaysLlamaCppAndNcclTestsFromOneThread) {
  for (const Variables& variables : {Variables(), alone()}) {
    EXPECT_THAT(on_machine({1, variables},
                           [&](int) {
                             constexpr int kGpus = 3;
                             std::vector<Client> clients;
                             clients.reserve(kGpus);
                             std::array<ncclComm_t, kGpus> comms{};
                             const std::array<int, kGpus> ordinals = {4, 1, 2};
                             check(ncclCommInitAll(comms.data(), kGpus, ordinals.data()));
                             for (int rank = 0; rank < kGpus; ++rank)
                               clients.emplace_back(rank, kGpus, ordinals[rank]).comm = comms[rank];
                             const auto [ours, nccls] = launches_of([&] { replay_llama_cpp(clients); });
                             EXPECT_EQ(ours, variables.empty() ? kGpus : 2 * kGpus);
                             EXPECT_EQ(nccls, variables.empty() ? kGpus : 0);
                             replay_nccl_tests(clients,
                                               std::span(kAllTypes).last(variables.empty() ? 1 : kAllTypes.size()), 33);
                             const Deadline soon = Deadline::after(std::chrono::milliseconds(900));
                             for (ncclComm_t comm : comms) check(ncclCommDestroy(comm));
                             EXPECT_FALSE(soon.passed());
                           }),
                IsEmpty());
  }
}

TEST(DropIn, OrdersAGraphsLaunchesAgainstOtherCalls) {
  EXPECT_THAT(
      run_clients({},
                  [](Client& client) {
                    std::byte* const buffer = client.upload(floats(kSmall, 1));
                    CUgraphExec graph = client.capture([&] {
                      check(ncclAllReduce(buffer, buffer, kSmall, ncclFloat, ncclSum, client.comm, client.stream));
                    });
                    CUstream other = client.new_stream();
                    for (int round = 0; round < 2; ++round) {
                      // On one rank the earlier of the two is held up.
                      const auto dawdle = [&](CUstream stream) {
                        check(fake_cuda::enqueue(stream, [&] { sleep_seconds(client.rank == round ? 0.1 : 0); }));
                      };
                      dawdle(client.stream);
                      check(cuGraphLaunch(graph, client.stream));
                      check(client.start_sum(kSmall + 1, other));
                      client.wait(other);
                      client.expect_sum();
                      dawdle(other);
                      check(client.start_sum(kSmall + 2, other));
                      check(cuGraphLaunch(graph, client.stream));
                      client.expect_sum();
                    }
                    EXPECT_EQ(client.read(buffer, 4 * kSmall), floats(kSmall, 16));
                    check(cuGraphExecDestroy(graph));
                  }),
      IsEmpty());
}

TEST(DropInAlone, AGroupMayHaveSeveralStreamsAndHundredsOfSends) {
  EXPECT_THAT(run_clients({2, alone()},
                          [](Client& client) {
                            constexpr int kMessages = 150;
                            const int peer = 1 - client.rank;
                            std::byte* const sent = client.upload(floats(kMessages, 0));
                            std::byte* const received = client.upload(floats(kMessages, 0));
                            CUstream sending = client.new_stream();
                            const auto numbered = [](int rank) {
                              return elements(ncclFloat, kMessages, [=](std::size_t i) { return 2 * i + rank; });
                            };
                            check(fake_cuda::enqueue(sending, [&] {
                              sleep_seconds(0.1);
                              std::ranges::copy(numbered(client.rank), sent);
                            }));
                            check(ncclGroupStart());
                            for (int i = 0; i < kMessages; ++i)
                              check(ncclRecv(received + 4 * i, 1, ncclFloat, peer, client.comm, client.stream));
                            for (int i = 0; i < kMessages; ++i)
                              check(ncclSend(sent + 4 * i, 4, ncclUint8, peer, client.comm, sending));
                            check(ncclGroupEnd());
                            client.wait(sending);
                            EXPECT_EQ(Bytes(received, received + 4 * kMessages), numbered(peer));
                          }),
              IsEmpty());
}

TEST(DropInAlone, ReadsAFactorInDeviceMemoryWhenTheCallRuns) {
  run_clients({2, alone()}, [](Client& client) {
    std::byte* const factor = client.upload(floats(1, 0));
    std::byte* const buffer = client.upload(floats(kSmall, 1));
    ncclRedOp_t op = ncclSum;
    check(ncclRedOpCreatePreMulSum(&op, factor, ncclFloat, ncclScalarDevice, client.comm));
    client.write(factor, floats(1, 3 + client.rank));
    check(ncclAllReduce(buffer, buffer, kSmall, ncclFloat, op, client.comm, client.stream));
    EXPECT_EQ(client.read(buffer, 4 * kSmall), floats(kSmall, 7));
    check(ncclRedOpDestroy(op, client.comm));
    EXPECT_EQ(ncclAllReduce(buffer, buffer, kSmall, ncclFloat, op, client.comm, client.stream), ncclInvalidArgument);
  });
}

struct Team {
  int ranks, rank, stride;
};
extern "C" Team ncclTeamWorld(ncclComm_t);
extern "C" Team ncclTeamLsa(ncclComm_t);
extern "C" ncclResult_t ncclDevCommCreate(ncclComm_t, const void*, void*);
extern "C" ncclResult_t ncclCommQueryProperties(ncclComm_t, void*);

TEST(DropInAlone, DeclinesWhatItLacksAsClientsExpect) {
  run_clients({2, alone()}, [](Client& client) {
    int number = 0;
    check(ncclGetVersion(&number));
    EXPECT_EQ(number, 23007);
    check(ncclCommCuDevice(client.comm, &number));
    EXPECT_EQ(number, client.rank);
    void* memory = nullptr;
    void* handle = &number;
    auto* window = reinterpret_cast<ncclWindow_t>(&number);
    check(ncclGroupStart());
    check(ncclMemAlloc(&memory, 4096));
    check(ncclCommRegister(client.comm, memory, 4096, &handle));
    check(ncclCommWindowRegister(client.comm, memory, 4096, &window, NCCL_WIN_COLL_SYMMETRIC));
    check(ncclGroupEnd());
    EXPECT_EQ(window, nullptr);
    check(ncclCommWindowDeregister(client.comm, window));
    check(ncclCommDeregister(client.comm, handle));
    check(ncclMemFree(memory));

    std::array<std::uint32_t, 14> properties = {56, 0, 0xCAFEBEEF, 23007, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9};
    check(ncclCommQueryProperties(client.comm, properties.data()));
    EXPECT_THAT(std::span(properties).subspan(4, 2), ElementsAre(client.rank, 2));
    EXPECT_THAT(std::span(properties).subspan(8), Each(0));
    EXPECT_EQ(ncclDevCommCreate(client.comm, nullptr, nullptr), ncclInvalidUsage);
    EXPECT_THAT(ncclGetLastError(client.comm), HasSubstr("ncclDevCommCreate needs NVIDIA's NCCL"));
    EXPECT_EQ(ncclTeamWorld(client.comm).ranks, 2);
    EXPECT_EQ(ncclTeamLsa(client.comm).ranks, 1);
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
    EXPECT_EQ(ncclSend(&number, 1, ncclInt, 2, client.comm, client.stream), ncclInvalidArgument);
    EXPECT_EQ(ncclCommCount(nullptr, &number), ncclInvalidArgument);
    EXPECT_EQ(who_sums(client, kLarge), kByUs);
  });
}

}  // namespace
}  // namespace rw::test
