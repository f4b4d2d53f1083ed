#include <rankwire/peer.h>

#include <future>

#include "fakes/nvidia/application.hpp"
#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"
#include "support/ranks.hpp"

namespace rw::test {
namespace {

using fake_cuda::machine;
using testing::HasSubstr;

constexpr std::size_t kBytes = 5000;

Bytes data(int seed) { return awkward_data(RW_U8, kBytes, seed); }

/// Each test has a process, and so a driver, of its own.
void with_two_gpus(const std::function<void()>& body, const char* timeout = "60") {
  run_processes({1, {{"FAKE_CUDA_GPUS", "2"}, {"RANKWIRE_TIMEOUT", timeout}}}, [&](int) { body(); });
}

rw_peer* open(int near, int far) {
  rw_peer* peer = nullptr;
  if (rw_peer_open(near, far, &peer) != RW_OK) throw std::runtime_error(rw_last_error(nullptr));
  return peer;
}

void expect_refusal(rw_status status, const char* words, int near = 0, int far = 1) {
  rw_peer* peer = nullptr;
  EXPECT_EQ(rw_peer_open(near, far, &peer), status);
  EXPECT_EQ(peer, nullptr);
  EXPECT_THAT(rw_last_error(nullptr), HasSubstr(words));
}

TEST(Peer, SendsAndReceivesOnAStreamOrBlockingAndLeaksNothing) {
  with_two_gpus([] {
    {
      Application near(0);
      Application far(1);
      std::byte* here = near.upload(data(1));
      std::byte* there = far.upload(data(2));
      rw_peer* peer = open(0, 1);
      ASSERT_RW_OK(nullptr, rw_peer_send(peer, there, here, kBytes, nullptr));
      EXPECT_EQ(far.read(there, kBytes), data(1));

      far.write(there, data(3));
      std::promise<void> gate;
      must(near.device().call(
          "enqueue", [&](auto&) { return fake_cuda::enqueue(near.stream(), [&] { gate.get_future().wait(); }); }));
      ASSERT_RW_OK(nullptr, rw_peer_recv(peer, here, there, kBytes, near.stream()));
      int ready = 1;
      EXPECT_RW_OK(nullptr, rw_peer_ready(peer, &ready));
      EXPECT_EQ(ready, 0);
      gate.set_value();
      EXPECT_RW_OK(nullptr, rw_peer_synchronize(peer));
      EXPECT_RW_OK(nullptr, rw_peer_ready(peer, &ready));
      EXPECT_EQ(ready, 1);
      EXPECT_EQ(near.read(here, kBytes), data(3));

      rw_peer_link link{};
      EXPECT_EQ(rw_peer_describe(peer, &link), RW_ERROR_INVALID_ARGUMENT);
      link.struct_size = sizeof link;
      EXPECT_RW_OK(nullptr, rw_peer_describe(peer, &link));
      EXPECT_GT(link.bandwidth_gbs, 0);
      EXPECT_GT(link.latency_us, 0);
      rw_peer_release(peer);
    }
    EXPECT_EQ(fake_cuda::live_objects(), 0);
  });
}

TEST(Peer, DisablesAccessOnlyIfItEnabledItAndAfterItsLastUser) {
  with_two_gpus([] {
    rw_peer* first = open(0, 1);
    rw_peer* second = open(0, 1);
    EXPECT_FALSE(fake_cuda::is_peer_access_enabled(1, 0));
    rw_peer_release(first);
    EXPECT_TRUE(fake_cuda::is_peer_access_enabled(0, 1));
    rw_peer_release(second);
    EXPECT_FALSE(fake_cuda::is_peer_access_enabled(0, 1));

    const Application near(0);
    const Application far(1);
    must(RW_CUDA(near.device(), cuCtxEnablePeerAccess, far.device().context(), 0));
    rw_peer_release(open(0, 1));
    EXPECT_TRUE(fake_cuda::is_peer_access_enabled(0, 1));
  });
}

TEST(Peer, CopiesIntoTheMiddleOfAnotherProcessesBuffer) {
  run_ranks({2, {{"FAKE_CUDA_GPUS", "2"}}}, [](rw_comm* comm, int rank) {
    Application gpu(rank);
    std::byte* buffer = gpu.upload(Bytes(2 * kBytes));
    rw_peer_ticket ticket{};
    ASSERT_RW_OK(nullptr, rw_peer_export(buffer + kBytes, &ticket));
    rw_peer* peer = open(rank, 1 - rank);
    void* far = nullptr;
    EXPECT_EQ(rw_peer_map(peer, &ticket, &far), RW_ERROR_INVALID_ARGUMENT) << "this ticket is for the near GPU";
    ASSERT_RW_OK(
        comm, rw_send_recv(comm, &ticket, sizeof ticket, 1 - rank, &ticket, sizeof ticket, 1 - rank, RW_U8, nullptr));
    ASSERT_RW_OK(nullptr, rw_peer_map(peer, &ticket, &far));
    gpu.write(buffer, data(rank));
    EXPECT_RW_OK(nullptr, rw_peer_send(peer, far, buffer, kBytes, nullptr));
    EXPECT_RW_OK(nullptr, rw_peer_unmap(peer, far));
    EXPECT_EQ(rw_peer_unmap(peer, far), RW_ERROR_INVALID_ARGUMENT);
    ASSERT_RW_OK(comm, rw_barrier(comm, nullptr));
    EXPECT_EQ(gpu.read(buffer + kBytes, kBytes), data(1 - rank));
    rw_peer_release(peer);
  });
}

TEST(Peer, RefusesAPairWhoseCopiesReportSuccessAndLoseTheBytes) {
  with_two_gpus([] {
    machine().loses_copies = fake_cuda::only(0, 1);
    int available = 0;
    EXPECT_RW_OK(nullptr, rw_peer_available(0, 1, &available));
    EXPECT_EQ(available, 1);
    expect_refusal(RW_ERROR_LINK, "from GPU 0 to GPU 1, a copy reported success, but 65536 of 65536 bytes");
    expect_refusal(RW_ERROR_LINK, "from GPU 1 to GPU 0, writes arrive, but reading them back fails", 1, 0);
    EXPECT_EQ(fake_cuda::live_objects(), 0);
  });
}

TEST(Peer, RefusesOnlyTheDirectionInWhichStoresVanish) {
  with_two_gpus([] {
    machine().loses_stores = fake_cuda::only(0, 1);
    expect_refusal(RW_ERROR_LINK, "from GPU 0 to GPU 1, a kernel's stores reported success");
    rw_peer_release(open(1, 0));
  });
}

TEST(Peer, GivesUpOnACopyOrADriverThatHangs) {
  with_two_gpus(
      [] {
        machine().gpus = 3;
        machine().never_answer = {2};
        machine().copies_hang = fake_cuda::only(0, 1);
        expect_refusal(RW_ERROR_TIMEOUT, "the CUDA driver did not answer in 1 s", 2, 1);
        expect_refusal(RW_ERROR_TIMEOUT, "from GPU 0 to GPU 1, a copy did not finish in time");
      },
      "1");
}

TEST(Peer, SaysWhyAPairCannotBeHad) {
  with_two_gpus([] {
    machine().peer_access = fake_cuda::no_pair;
    int available = 1;
    EXPECT_RW_OK(nullptr, rw_peer_available(0, 1, &available));
    EXPECT_EQ(available, 0);
    expect_refusal(RW_ERROR_UNAVAILABLE, "no peer access from GPU 0 to GPU 1");
    expect_refusal(RW_ERROR_INVALID_ARGUMENT, "there is no GPU 2; this process sees 2", 0, 2);
    char uuid[RW_UUID_BYTES];
    EXPECT_RW_OK(nullptr, rw_device_uuid(1, uuid));
    EXPECT_EQ(uuid, fake_cuda::uuid_of(1));
    rw_peer_ticket ticket{};
    EXPECT_EQ(rw_peer_export(uuid, &ticket), RW_ERROR_INVALID_ARGUMENT);
  });
  with_two_gpus([] {
    machine().gpus = 0;
    expect_refusal(RW_ERROR_UNAVAILABLE, "no usable GPU: cuInit failed: CUDA_ERROR_NO_DEVICE");
  });
}

}  // namespace
}  // namespace rw::test
