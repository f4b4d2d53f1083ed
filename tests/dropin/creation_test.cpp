#include <dlfcn.h>

#include <thread>

#include "dropin/fixture.hpp"

extern "C" ncclResult_t ncclParamGetParameter(const char* key, const char** value, int* length);

namespace rw::test {
namespace {

/// What a rank that lacks the drop-in would call.
template <class Function>
Function* of_nccl(Function* /*ours*/, const char* name) {
  const char* path = nullptr;
  int length = 0;
  check(ncclParamGetParameter("RANKWIRE_NCCL_LIBRARY", &path, &length));
  return reinterpret_cast<Function*>(::dlsym(::dlopen(path, RTLD_NOW), name));
}

#define OF_NCCL(name) of_nccl(name, #name)

std::vector<std::string> run_without_the_drop_in_on(int lacking, const Variables& variables) {
  const SharedId id;
  return on_machine({3, variables}, [&](int rank) {
    Client client(rank, 3, rank);
    const vendor::cuda::CudaScope scope = client.enter();
    const auto create = rank == lacking ? OF_NCCL(ncclCommInitRank) : ncclCommInitRank;
    check(create(&client.comm, 3, id.get(rank, rank == lacking ? OF_NCCL(ncclGetUniqueId) : ncclGetUniqueId), rank));
    EXPECT_EQ(who_sums(client, kSmall), kByNccl);
    check(ncclCommDestroy(client.comm));
  });
}

TEST(DropIn, GoesOnWithNcclAfterOneWarningIfARankLacksIt) {
  EXPECT_THAT(run_without_the_drop_in_on(2, {{"RANKWIRE_TIMEOUT", "0.5"}}),
              ElementsAre(HasSubstr("NCCL runs this communicator without Rankwire: rank 2 did not come")));
  EXPECT_THAT(run_without_the_drop_in_on(0, {}),
              AllOf(Not(IsEmpty()), Each(HasSubstr("the process that made it lacks the drop-in"))));
}

TEST(DropIn, GoesOnWithNcclIfItsOwnStartUpFails) {
  const SharedId id;
  const auto log = on_machine({2}, [&](int rank) {
    ::setenv("RANKWIRE_SCHEDULE", rank == 0 ? "tree" : "chain", 1);
    Client client(rank, 2, rank);
    const vendor::cuda::CudaScope scope = client.enter();
    check(ncclCommInitRank(&client.comm, 2, id.get(rank), rank));
    EXPECT_EQ(who_sums(client, kSmall), kByNccl);
  });
  EXPECT_THAT(log, ElementsAre(HasSubstr("ranks disagree on a setting")));
  const auto expect_nccl = [](Client& client) { EXPECT_EQ(who_sums(client, kSmall), kByNccl); };
  EXPECT_THAT(run_clients({2, {{"FAKE_CUDA_LACKS_KERNELS", "1"}}}, expect_nccl), IsEmpty());
  EXPECT_THAT(run_clients({2, {{"RANKWIRE_PORTS", "many"}}}, expect_nccl),
              Contains(HasSubstr("RANKWIRE_PORTS is 'many'")));
}

TEST(DropIn, RefusesToStartRatherThanGiveOtherBitsThanWereAskedFor) {
  const SharedId id;
  on_machine({2, {{"RANKWIRE_REDUCTION", "exact"}}}, [&](int rank) {
    ::setenv("RANKWIRE_SCHEDULE", rank == 0 ? "tree" : "chain", 1);
    Client client(rank, 2, rank);
    const vendor::cuda::CudaScope scope = client.enter();
    EXPECT_EQ(ncclCommInitRank(&client.comm, 2, id.get(rank), rank), ncclInvalidUsage);
    EXPECT_NE(client.start_sum(kSmall, client.stream), ncclSuccess);
    check(ncclCommAbort(client.comm));
  });
}

TEST(DropIn, NamesARankThatIsLateToTheCreationAndStillServesIt) {
  for (Variables variables : {Variables(), alone()}) {
    variables.insert({{"RANKWIRE_TIMEOUT", "2"}, {"RANKWIRE_WARN_AFTER", "1"}});
    const SharedId id;
    const auto log = on_machine({3, variables}, [&](int rank) {
      Client client(rank, 3, rank);
      const vendor::cuda::CudaScope scope = client.enter();
      const ncclUniqueId own = id.get(rank);
      sleep_seconds(rank == 0 ? 2.6 : 0);  // The rank that made the id is not there to serve.
      check(ncclCommInitRank(&client.comm, 3, own, rank));
      EXPECT_EQ(who_sums(client, kSmall), kByUs);
      check(ncclCommDestroy(client.comm));
    });
    EXPECT_THAT(log, ElementsAre(HasSubstr("of 3 ranks has waited 2 s for its rank 0")));
  }
}

// NCCL cannot join here, as where its root is out of reach, and finds that out while rank 1 is still on its way.
TEST(DropIn, RunsAloneIfNcclFailsWhileARankIsLate) {
  const SharedId id;
  on_machine({2, {{"FAKE_NCCL_CANNOT_REACH_ROOT", "1"}}}, [&](int rank) {
    Client client(rank, 2, rank);
    const vendor::cuda::CudaScope scope = client.enter();
    sleep_seconds(rank * 3.3);
    check(ncclCommInitRank(&client.comm, 2, id.get(rank), rank));
    EXPECT_EQ(who_sums(client, kLarge), kByUs);
    check(ncclCommDestroy(client.comm));
  });
}

TEST(DropIn, RunsAloneOnAllRanksIfOneHasNoNccl) {
  for (const int lacking : {0, 1}) {
    const SharedId id;
    on_machine({2}, [&](int rank) {
      if (rank == lacking) ::setenv("RANKWIRE_NCCL_LIBRARY", "none", 1);
      Client client(rank, 2, rank);
      const vendor::cuda::CudaScope scope = client.enter();
      check(ncclCommInitRank(&client.comm, 2, id.get(rank), rank));
      EXPECT_EQ(who_sums(client, kLarge), kByUs);
      check(ncclCommDestroy(client.comm));
    });
  }
}

TEST(DropInAlone, AdmitsNoRankWhoseIdHasAnotherKey) {
  const SharedId id;
  on_machine({2, {{"RANKWIRE_NCCL_LIBRARY", "none"}, {"RANKWIRE_TIMEOUT", "0.5"}, {"RANKWIRE_LATE", "error"}}},
             [&](int rank) {
               Client client(rank, 2, rank);
               const vendor::cuda::CudaScope scope = client.enter();
               ncclUniqueId own = id.get(rank);
               own.internal[90] ^= rank;
               EXPECT_EQ(ncclCommInitRank(&client.comm, 2, own, rank), ncclRemoteError);
               EXPECT_THAT(ncclGetLastError(nullptr), HasSubstr(fmt::format("for its rank {}", 1 - rank)));
             });
}

TEST(DropIn, CreatesInAGroupOrWithoutBlockingFromOneThread) {
  for (const Variables& variables : {Variables(), alone()}) {
    for (const bool is_grouped : {true, false}) {
      EXPECT_THAT(on_machine({1, variables},
                             [&](int) {
                               std::array clients = {Client(0, 2, 3), Client(1, 2, 5)};
                               ncclUniqueId id{};
                               check(ncclGetUniqueId(&id));
                               if (is_grouped) check(ncclGroupStart());
                               for (Client& client : clients) {
                                 const vendor::cuda::CudaScope scope = client.enter();
                                 ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
                                 config.blocking = is_grouped ? 1 : 0;
                                 ncclComm_t made = nullptr;  // NCCL gives the handle at once, so this need not last.
                                 EXPECT_EQ(ncclCommInitRankConfig(&made, 2, id, client.rank, &config),
                                           is_grouped ? ncclSuccess : ncclInProgress);
                                 client.comm = made;
                               }
                               if (is_grouped) check(ncclGroupEnd());
                               for (Client& client : clients) check(settle(client.comm, ncclInProgress));
                               for (Client& client : clients) check(client.start_sum(kSmall, client.stream));
                               for (Client& client : clients) client.expect_sum();
                               check(ncclGroupStart());
                               for (Client& client : clients) check(ncclCommAbort(client.comm));
                               check(ncclGroupEnd());
                             }),
                  IsEmpty());
    }
  }
}

TEST(DropIn, AbortsACreationThatWaits) {
  for (const double delay : {0.0, 0.7}) {
    on_machine({1, {{"RANKWIRE_TIMEOUT", "0.5"}}}, [&](int) {
      Client client(0, 2, 0);
      const vendor::cuda::CudaScope scope = client.enter();
      ncclUniqueId id{};
      check(ncclGetUniqueId(&id));
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      EXPECT_EQ(ncclCommInitRankConfig(&client.comm, 2, id, 0, &config), ncclInProgress);
      sleep_seconds(delay);
      const Deadline soon = Deadline::after(std::chrono::seconds(2));
      check(ncclCommAbort(client.comm));
      EXPECT_FALSE(soon.passed());
    });
  }
}

TEST(DropIn, SplitsAsNcclDoes) {
  for (const NcclJob& job : {NcclJob{4}, NcclJob{.size = 4, .is_blocking = false}, NcclJob{4, alone()}}) {
    EXPECT_THAT(
        run_clients(job,
                    [&](Client& parent) {
                      const int color = std::array{7, NCCL_SPLIT_NOCOLOR, 7, 0}[parent.rank];
                      Client child(parent.rank == 0 ? 1 : 0, color == 7 ? 2 : 1, parent.rank);
                      check(settle(parent.comm, ncclCommSplit(parent.comm, color, -parent.rank, &child.comm, nullptr)));
                      EXPECT_EQ(who_sums(parent, kSmall), kByUs);
                      check(ncclCommDestroy(std::exchange(parent.comm, nullptr)));
                      ASSERT_EQ(child.comm == nullptr, color == NCCL_SPLIT_NOCOLOR);
                      if (child.comm == nullptr) return;
                      int rank = -1;
                      check(ncclCommUserRank(child.comm, &rank));
                      EXPECT_EQ(rank, child.rank);
                      const bool has_nccl = job.variables.empty();
                      EXPECT_EQ(who_sums(child, kSmall), has_nccl && child.size == 1 ? kByNccl : kByUs);
                      EXPECT_EQ(who_sums(child, kLarge), has_nccl ? kByNccl : kByUs);
                      check(ncclCommDestroy(child.comm));
                    }),
        IsEmpty());
  }
}

}  // namespace
}  // namespace rw::test
