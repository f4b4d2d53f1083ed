// Who may connect to a job, and when its ranks connect to each other.
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/handshake.hpp"
#include "bootstrap/messages.hpp"
#include "monitor/monitor.hpp"
#include "support/random_program.hpp"
#include "support/ranks.hpp"
#include "support/reference.hpp"
#include "support/scratch_directory.hpp"
#include "util/digest.hpp"

namespace rw::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

/// This process's TCP sockets that listen, or else those that are connected.
std::vector<Address> tcp_sockets(bool listening) {
  std::vector<Address> addresses;
  for (int fd = 3; fd < 1024; ++fd) {
    int listens = 0;
    socklen_t length = sizeof listens;
    if (::getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length) != 0 || (listens != 0) != listening) continue;
    if (const Address address = Socket(Fd(::dup(fd))).local_address(); !address.host.empty())
      addresses.push_back(address);
  }
  return addresses;
}

TEST(Connections, StrangersAtARunningJobsDoorDoItNoHarm) {
  run_ranks({3, {{"RANKWIRE_TRANSPORT", "tcp"}}}, [](rw_comm* comm, int rank) {
    const std::vector<Address> endpoints = tcp_sockets(true);
    ASSERT_EQ(endpoints.size(), 1);
    const auto knock = [&] { return std::move(*Socket::connect(endpoints[0], Deadline::after(10s))); };
    std::vector<Socket> strangers;
    for (const Bytes& noise :
         {Bytes(), Bytes(3), Bytes(4, std::byte{0xFF}), Bytes(64), awkward_data(RW_U8, 9000, rank)}) {
      strangers.push_back(knock());
      ::send(strangers.back().fd(), noise.data(), noise.size(), MSG_NOSIGNAL);
    }
    // It speaks the protocol, but was not at the bootstrap.
    EXPECT_EQ(bootstrap::handshake(knock(), bootstrap::Admission(), "hello", Deadline::after(10s)).status().code(),
              RW_ERROR_MISMATCH);

    rw_comm* child = nullptr;
    ASSERT_RW_OK(comm, rw_comm_split(comm, 0, 0, &child));
    run_random_program(child, 1, kCallsInARound);
    rw_comm_destroy(child);
  });
}

class Secrets : public testing::Test {
 protected:
  std::string file(const std::string& name, const std::string& content) const {
    directory_.write('/' + name, content);
    return directory_.path() + '/' + name;
  }

 private:
  ScratchDirectory directory_;
};

TEST_F(Secrets, RanksWithOneKeyMeetHoweverItsLineEnds) {
  const std::array files = {file("unix", "open sesame\n"), file("windows", "open sesame\r\n")};
  run_processes({2, {{"RANKWIRE_TRANSPORT", "tcp"}}}, [&](int rank) {
    ::setenv("RANKWIRE_SECRET_FILE", files[rank].c_str(), 1);
    rw_comm* comm = nullptr;
    ASSERT_RW_OK(nullptr, rw_comm_create(nullptr, &comm));
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));
    rw_comm_destroy(comm);
  });
}

TEST_F(Secrets, ARankWithAnotherKeyOrNoneIsTurnedAwayAndAllAreTold) {
  const std::string right = file("right", "open sesame");
  for (const std::string& wrong : {file("wrong", "open barley"), std::string()}) {
    run_processes({3, {{"RANKWIRE_TIMEOUT", "1.5"}}}, [&](int rank) {
      ::setenv("RANKWIRE_SECRET_FILE", (rank == 2 ? wrong : right).c_str(), 1);
      if (rank == 2) sleep_seconds(0.3);
      rw_comm* comm = nullptr;
      EXPECT_EQ(rw_comm_create(nullptr, &comm), rank == 2 ? RW_ERROR_MISMATCH : RW_ERROR_TIMEOUT);
      EXPECT_THAT(rw_last_error(nullptr),
                  testing::AllOf(HasSubstr("rank 2"), HasSubstr("RANKWIRE_SECRET_FILE differs")));
    });
  }
}

TEST_F(Secrets, AFileThatHoldsNoKeyIsRefusedByName) {
  EXPECT_THAT(bootstrap::Key::read(file("blank", " \n")).status().message(), HasSubstr("blank is empty"));
  EXPECT_THAT(bootstrap::Key::read(file("big", std::string(70'000, 'x'))).status().message(),
              HasSubstr("longer than 64 KiB"));
  EXPECT_THAT(bootstrap::Key::read(file("absent", "") + "/not").status().message(),
              HasSubstr("RANKWIRE_SECRET_FILE: cannot read"));
}

TEST(Connections, ARankOfAnotherVersionIsToldWhichAndSoIsTheHost) {
  auto listener = Socket::listen({"127.0.0.1", 0});
  const Address endpoint = listener->local_address();
  std::thread client([&] {
    const bootstrap::Hello hello{"0.0.1", digest_of("job"), 1, 2};
    auto host = bootstrap::handshake(std::move(*Socket::connect(endpoint, Deadline::after(10s))),
                                     bootstrap::Admission(), encode(hello), Deadline::after(10s));
    EXPECT_THAT(host->connection.receive<bootstrap::Answer>(Deadline::after(10s))->error.message,
                HasSubstr("rank 1 has 0.0.1"));
  });
  EXPECT_THAT(bootstrap::Bootstrap::serve({std::move(*listener), {}}, {0, 2, "job"}, 10s).status().message(),
              HasSubstr("the version of Rankwire: rank 0 has " RANKWIRE_VERSION " and rank 1 has 0.0.1"));
  client.join();
}

TEST(Connections, ALargeJobConnectsAPairOnlyWhenOneOfThemSends) {
  constexpr int kSize = 66;
  run_ranks({kSize, {{"RANKWIRE_TRANSPORT", "tcp"}}}, [&](rw_comm* comm, int rank) {
    std::vector<std::int32_t> values(20'000, 1);
    for (const std::size_t count : {std::size_t{2}, values.size()}) {
      EXPECT_RW_OK(comm, rw_all_reduce(comm, values.data(), values.data(), count, RW_I32, RW_MAX, nullptr));
    }
    EXPECT_LE(tcp_sockets(false).size(), 9 + 2 * monitor::Monitor::neighbours(rank, kSize).size());
    EXPECT_RW_OK(comm, rw_barrier(comm, nullptr));

    // Everyone sends before anyone receives, and then both ends of each pair call at once.
    std::int32_t from = -1;
    EXPECT_RW_OK(comm, rw_send(comm, &rank, 1, RW_I32, (rank + 11) % kSize, nullptr));
    EXPECT_RW_OK(comm, rw_recv(comm, &from, 1, RW_I32, (rank + kSize - 11) % kSize, nullptr));
    EXPECT_EQ(from, (rank + kSize - 11) % kSize);
    for (int peer = 0; peer < kSize; ++peer) values[peer] = 100 * rank + peer;
    EXPECT_RW_OK(comm, rw_all_to_all(comm, values.data(), values.data(), 1, RW_I32, nullptr));
    for (int peer = 0; peer < kSize; ++peer) EXPECT_EQ(values[peer], 100 * peer + rank);
  });
}

}  // namespace
}  // namespace rw::test
