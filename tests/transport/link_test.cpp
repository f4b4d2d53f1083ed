// The conformance suite: what every link, and a channel over it, must do.
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <thread>

#include "fakes/verbs/fake_verbs.hpp"
#include "support/reference.hpp"
#include "topology/host_machine.hpp"
#include "transport/forwarder.hpp"
#include "transport/probe.hpp"
#include "transport/shm_link.hpp"
#include "transport/stream_link.hpp"
#include "transport/tcp_stream.hpp"
#include "transport/verbs/link.hpp"

namespace rw::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr std::size_t kSlotBytes = 512 * 1024;
constexpr std::size_t kArenaBytes = transport::Channel::arena_bytes(kSlotBytes);

using Ends = std::array<std::unique_ptr<transport::Link>, 2>;

std::array<Socket, 2> loopback_pair() {
  const auto deadline = Deadline::after(10s);
  const auto listener = Socket::listen({"127.0.0.1", 0});
  auto dialled = Socket::connect(listener->local_address(), deadline);
  wait_for(listener->fd(), POLLIN, deadline);
  return {std::move(*dialled), std::move(*listener->accept())};
}

using StreamEnds = std::array<std::shared_ptr<transport::Stream>, 2>;

[[maybe_unused]] StreamEnds tcp_streams() {
  auto [a, b] = loopback_pair();
  const int small = 128 * 1024;  // so that the backlog is used
  ::setsockopt(a.fd(), SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
  return {std::make_shared<transport::TcpStream>(std::move(a)), std::make_shared<transport::TcpStream>(std::move(b))};
}

/// The RDMA ports that are up. Each talks to itself.
std::vector<plan::Port> rdma_ports() {
  std::vector<plan::Port> ports =
      plan::ports_of({.host = {}, .machine = topology::live_network_machine()}, Transport::kVerbs);
  std::erase_if(ports, [](const plan::Port& port) { return !port.is_up; });
  return ports;
}

using Arenas = std::array<std::shared_ptr<transport::verbs::Arena>, 2>;

StreamEnds verbs_streams_with(const Arenas& arenas, std::size_t rail) {
  static const auto domains = std::make_shared<transport::verbs::Domains>();
  const plan::Port port = rdma_ports()[rail % rdma_ports().size()];
  const std::array ends = {*transport::verbs::VerbsStream::open(domains, port, arenas[0]),
                           *transport::verbs::VerbsStream::open(domains, port, arenas[1])};
  std::array<Socket, 2> lifelines = loopback_pair();
  for (const int end : {0, 1}) {
    EXPECT_EQ(ends[end]->connect(ends[1 - end]->endpoint(), 5s).message(), "");
    ends[end]->queue_pair().keep_lifeline(std::move(lifelines[end]));
  }
  return {ends[0], ends[1]};
}

StreamEnds verbs_streams() { return verbs_streams_with({}, 0); }

template <std::size_t kRails, bool kIsCable>
Ends verbs_ends() {
#ifdef RW_FAKE_VERBS
  fake_verbs::with_state([](fake_verbs::State& state) { state.reorders_writes = !kIsCable; });
#endif
  if (rdma_ports().empty()) return {};
  const Arenas arenas = {*transport::verbs::Arena::create(kArenaBytes), *transport::verbs::Arena::create(kArenaBytes)};
  std::array<transport::Streams, 2> streams;
  for (std::size_t rail = 0; rail < kRails; ++rail) {
    const StreamEnds ends = verbs_streams_with(arenas, rail);
    for (const int end : {0, 1}) streams[end].push_back(ends[end]);
  }
  return {transport::verbs::VerbsLink::take_over(arenas[0], streams[0], kIsCable),
          transport::verbs::VerbsLink::take_over(arenas[1], streams[1], kIsCable)};
}

std::unique_ptr<transport::Link> stream_link(const transport::Streams& streams, std::size_t arena_bytes = kArenaBytes) {
  const auto arena = *transport::verbs::Arena::create(arena_bytes);
  return std::make_unique<transport::StreamLink>(streams, arena->bytes(), arena);
}

/// A link with one path for each entry of `relays`, which says how many relays that path has.
template <StreamEnds (*Connect)(), int... Relays>
Ends stream_ends() {
  if (Connect == verbs_streams && rdma_ports().empty()) return {};
  static const auto forwarder = transport::Forwarder::start(false);
  std::array<transport::Streams, 2> streams;
  for (int relays : {Relays...}) {
    auto [first, last] = Connect();
    for (; relays > 0; --relays) {
      auto [onward, end] = Connect();
      (*forwarder)->splice(std::exchange(last, end), onward);
    }
    streams[0].push_back(first);
    streams[1].push_back(last);
  }
  return {stream_link(streams[0]), stream_link(streams[1])};
}

Ends shm_ends() {
  std::array<int, 2> fds{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, fds.data());
  const auto file = transport::ShmLink::create_file(kArenaBytes);
  return {
      std::move(*transport::ShmLink::open(*file, kArenaBytes, transport::ShmLink::End::kFirst, Socket(Fd(fds[0])))),
      std::move(*transport::ShmLink::open(*file, kArenaBytes, transport::ShmLink::End::kSecond, Socket(Fd(fds[1]))))};
}

Bytes pattern(std::size_t bytes, std::uint64_t seed) { return awkward_data(RW_U8, bytes, seed); }

class Links : public testing::TestWithParam<Ends (*)()> {
 protected:
  /// Drives `driven`, or both ends, until the condition holds.
  bool eventually(const std::function<bool()>& condition, transport::Link* driven = nullptr) {
    for (const auto deadline = Deadline::after(20s); !condition();) {
      if (deadline.passed()) return false;
      for (const auto& end : ends) {
        if (end && (driven == nullptr || driven == end.get())) end->progress(nullptr);
      }
      std::this_thread::yield();
    }
    return true;
  }

  void SetUp() override {
    if (!ends[0]) GTEST_SKIP() << "there is no RDMA device";
  }

  Ends ends = GetParam()();
  Ends stand_ins = ends[0] ? Ends() : shm_ends();  ///< Only for the references to bind to.
  transport::Link& a = *(ends[0] ? ends : stand_ins)[0];
  transport::Link& b = *(ends[0] ? ends : stand_ins)[1];
  transport::Channel from_a{a, transport::ChannelKind::kCollective, kSlotBytes};
  transport::Channel at_b{b, transport::ChannelKind::kCollective, kSlotBytes};
};

TEST_P(Links, WhoeverSeesTheSignalSeesTheBytesAndNoOthersChange) {
  std::uint64_t signal = 0;
  for (const std::size_t bytes : {0, 1, 31, 4097, 16 * 1024, 3 << 20}) {
    const Bytes body = pattern(bytes, ++signal);
    const std::array<std::uint64_t, 3> note = {bytes, ~signal, 3};
    a.put({8, signal, note, 101, body.data(), bytes});
    ASSERT_TRUE(eventually([&] { return b.signal(8) == signal; }));
    EXPECT_EQ(std::memcmp(&b.arena()[16], &note, sizeof note), 0);
    EXPECT_EQ(first_difference(&b.arena()[101], body), -1);
    EXPECT_EQ(first_difference(&b.arena()[40], Bytes(61)), -1);
    EXPECT_EQ(b.arena()[101 + bytes], std::byte{0});
  }
  EXPECT_EQ(a.signal(8), 0);
}

/// Those whose rails each keep their order.
using OrderedLinks = Links;

/// More than any link holds without a backlog. Stripes of one place go over one rail.
TEST_P(OrderedLinks, PutsNeverBlockStayInOrderAndLetGoOfTheirSource) {
  Bytes source;
  for (std::uint64_t i = 1; i <= 20; ++i) {
    source.assign(kSlotBytes, static_cast<std::byte>(i));
    a.put({0, i, {}, 4096, source.data(), source.size()});
    a.put({32, i, {}, 64 + i, source.data(), 100});
  }
  source.assign(kSlotBytes, std::byte{0});
  ASSERT_TRUE(eventually([&] { return b.signal(0) == 20 && b.signal(32) == 20; }));
  EXPECT_TRUE(a.is_flushed());
  for (std::size_t i = 1; i <= 20; ++i) EXPECT_EQ(b.arena()[64 + i], static_cast<std::byte>(i));
  EXPECT_EQ(first_difference(&b.arena()[4096], Bytes(kSlotBytes, std::byte{20})), -1);
}

/// Those that keep one order over all of their rails.
using SerialLinks = Links;

TEST_P(SerialLinks, OverlappingPutsLandInOrder) {
  Bytes source;
  for (std::uint64_t i = 1; i <= 20; ++i) {
    source.assign(kSlotBytes, static_cast<std::byte>(i));
    a.put({0, i, {}, 64 + i, source.data(), source.size()});
  }
  source.assign(kSlotBytes, std::byte{0});
  ASSERT_TRUE(eventually([&] { return b.signal(0) == 20; }));
  EXPECT_TRUE(a.is_flushed());
  for (std::size_t i = 1; i <= 20; ++i) EXPECT_EQ(b.arena()[64 + i], static_cast<std::byte>(i));
  EXPECT_EQ(first_difference(&b.arena()[84], Bytes(kSlotBytes, std::byte{20})), -1);
}

TEST_P(Links, MoreBytesThanAStagingRingHoldsAllArrive) {
  constexpr std::uint64_t kPuts = 22;
  std::vector<Bytes> bodies;
  for (std::uint64_t i = 1; i <= kPuts; ++i) bodies.emplace_back(kSlotBytes, static_cast<std::byte>(i));
#ifdef RW_FAKE_VERBS
  fake_verbs::with_state([](fake_verbs::State& state) { state.is_paused = true; });
#endif
  for (std::uint64_t i = 1; i <= kPuts; ++i) a.put({0, i, {}, i * kSlotBytes, bodies[i - 1].data(), kSlotBytes});
#ifdef RW_FAKE_VERBS
  fake_verbs::with_state([](fake_verbs::State& state) { state.is_paused = false; });
#endif
  ASSERT_TRUE(eventually([&] { return b.signal(0) == kPuts; }));
  for (std::uint64_t i = 1; i <= kPuts; ++i) EXPECT_EQ(first_difference(&b.arena()[i * kSlotBytes], bodies[i - 1]), -1);
}

TEST_P(OrderedLinks, MoreSmallPutsThanAQueueHoldsAllArrive) {
  for (std::uint64_t i = 1; i <= 1000; ++i) a.put({0, i, {}, 64 * i, &i, sizeof i});
  ASSERT_TRUE(eventually([&] { return b.signal(0) == 1000; }));
  for (std::uint64_t i = 1; i <= 1000; ++i) ASSERT_EQ(std::memcmp(&b.arena()[64 * i], &i, sizeof i), 0);
}

TEST_P(Links, ACreditThatHasOnlyPartlyLandedGivesNoRoom) {
  for (std::uint64_t i = 0; i < transport::Channel::kSlots; ++i) from_a.send({}, &i, sizeof i);
  b.put({0, 0x1FF});  // on its way from 0x0FF to 0x100
  ASSERT_TRUE(eventually([&] { return a.signal(0) == 0x1FF; }));
  EXPECT_FALSE(from_a.can_send());
  b.put({0, 4});
  EXPECT_TRUE(eventually([&] { return from_a.can_send(); }));
}

TEST_P(Links, ClosesOnlyAfterEverythingPutHasArrived) {
  const Bytes body = pattern(kSlotBytes, 1);
  b.put({0, 1});  // never read, which must not cost the other direction anything
  a.put({0, 7, {}, 64, body.data(), body.size()});
  EXPECT_EQ(b.why_closed(), "");
  ASSERT_TRUE(eventually([&] { return a.drain(); }));
  ends[0].reset();
  ASSERT_TRUE(eventually([&] { return !b.why_closed().empty(); }));
  EXPECT_EQ(b.signal(0), 7);
  EXPECT_EQ(first_difference(&b.arena()[64], body), -1);
  b.put({0, 2});
  EXPECT_TRUE(b.drain());
}

TEST_P(Links, ASenderStopsAtAFullRingUntilCreditArrives) {
  for (std::uint64_t i = 0; i < transport::Channel::kSlots; ++i) {
    ASSERT_TRUE(from_a.can_send());
    from_a.send({}, &i, sizeof i);
  }
  EXPECT_FALSE(from_a.can_send());
  EXPECT_TRUE(transport::Channel(a, transport::ChannelKind::kPointToPoint, kSlotBytes).can_send());
  for (std::uint64_t i = 0; i <= transport::Channel::kSlots - transport::Channel::kSureWindow; ++i) {
    std::uint64_t value = 99;
    ASSERT_TRUE(eventually([&] { return at_b.peek() != nullptr; }));
    at_b.take(std::as_writable_bytes(std::span(&value, 1)));
    EXPECT_EQ(value, i);
  }
  EXPECT_TRUE(eventually([&] { return from_a.can_send(); }));
}

TEST_P(Links, ACreditCountsBeforeTheMessageThatCarriesItIsRead) {
  for (std::uint64_t i = 0; i < 2 * transport::Channel::kSlots; ++i) {
    ASSERT_TRUE(eventually([&] { return from_a.can_send(); })) << i;
    from_a.send({}, nullptr, 0);
    ASSERT_TRUE(eventually([&] { return at_b.peek() != nullptr; }));
    at_b.release(0);
    if (i % 3 == 0) at_b.send({}, nullptr, 0);  // so often that no credit travels alone
  }
}

TEST_P(Links, ALoanComesBackAsItsReply) {
  for (std::size_t loan = 0; loan < 3 * transport::Channel::kSlots; ++loan) {
    const std::size_t bytes = loan * loan * 700 + loan;
    ASSERT_TRUE(eventually([&] { return from_a.can_send(); }));
    from_a.send({}, pattern(bytes, 1).data(), bytes);
    from_a.expect_reply();
    Bytes collected(bytes);
    EXPECT_FALSE(from_a.collect(collected));

    ASSERT_TRUE(eventually([&] { return at_b.peek() != nullptr; }));
    EXPECT_EQ(first_difference(at_b.payload(bytes), pattern(bytes, 1)), -1);
    const Bytes result = pattern(bytes, 2);
    if (b.is_mapped()) std::copy(result.begin(), result.end(), at_b.payload(bytes));
    at_b.reply(result.data(), bytes);
    ASSERT_TRUE(eventually([&] { return from_a.collect(collected); }, &b));
    EXPECT_EQ(collected, result);
  }
}

/// Long enough for the 16-bit credits to wrap.
TEST_P(Links, TwoThreadsExchangeALongStreamIntact) {
  const auto converse = [](transport::Channel& channel) {
    const auto deadline = Deadline::after(100s);
    const Bytes source = pattern(40000, 5);
    Bytes received(source.size());
    const auto length = [](std::uint32_t message) { return message % 512 == 0 ? 30000 + message % 77 : message % 70; };
    for (std::uint32_t sent = 0, read = 0; read < 70000 || sent < 70000 || !channel.link().is_flushed();) {
      ASSERT_FALSE(deadline.passed());
      for (; sent < 70000 && channel.can_send(); ++sent) channel.send({.call = sent}, &source[sent % 99], length(sent));
      for (const transport::Envelope* envelope = nullptr;
           (envelope = channel.peek({received.data(), length(read)})) != nullptr; ++read) {
        ASSERT_EQ(envelope->call, read);
        channel.take({received.data(), length(read)});
        ASSERT_EQ(std::memcmp(received.data(), &source[read % 99], length(read)), 0);
      }
      std::this_thread::yield();
    }
  };
  std::thread other(converse, std::ref(at_b));
  converse(from_a);
  other.join();
}

TEST_P(Links, TheProbePassesOnlyWithTheRightBytes) {
  EXPECT_EQ(transport::check_probe(at_b, 1), std::nullopt);
  transport::send_probe(from_a, 1);
  ASSERT_TRUE(eventually([&] { return at_b.peek() != nullptr; }));
  EXPECT_THAT(*transport::check_probe(at_b, 2), HasSubstr("wrong envelope"));
  at_b.payload(16384)[9000] ^= std::byte{1};
  EXPECT_THAT(*transport::check_probe(at_b, 1), HasSubstr("the first at 9000"));
  at_b.payload(16384)[9000] ^= std::byte{1};
  EXPECT_EQ(transport::check_probe(at_b, 1), "");
}

using PlacingLinks = Links;

TEST_P(PlacingLinks, APutGoesFromRegisteredMemoryToWhereItWasGranted) {
  Bytes source = pattern(kSlotBytes + 5, 1);
  Bytes target(source.size() + 200);
  transport::Registration from(source);
  transport::Registration to(target);
  const transport::Grant ours = a.grant(from).value();
  const transport::Grant theirs = b.grant(to).value();
  a.place({0, 1, {}, 100, source.data(), source.size()}, &ours, &theirs);
  ASSERT_TRUE(eventually([&] { return b.signal(0) == 1; }));
  EXPECT_EQ(first_difference(&target[100], source), -1);
  EXPECT_EQ(first_difference(target.data(), Bytes(100)), -1);
  EXPECT_EQ(first_difference(&b.arena()[100], Bytes(source.size())), -1);
  EXPECT_TRUE(eventually([&] { return a.has_read_sources(); }));
}

#ifdef RW_FAKE_VERBS
#define RW_TEST_LINKS(name, suite, ...) INSTANTIATE_TEST_SUITE_P(Hostile##name, suite, testing::Values(__VA_ARGS__))
#else
#define RW_TEST_LINKS(name, suite, ...) INSTANTIATE_TEST_SUITE_P(name, suite, testing::Values(__VA_ARGS__))
#endif
#define RW_TEST_ORDERED_LINKS(name, ...)   \
  RW_TEST_LINKS(name, Links, __VA_ARGS__); \
  RW_TEST_LINKS(name, OrderedLinks, __VA_ARGS__)

RW_TEST_ORDERED_LINKS(VerbsCable, verbs_ends<1, true>);
RW_TEST_ORDERED_LINKS(VerbsStriped, verbs_ends<3, true>);
RW_TEST_LINKS(VerbsSwitched, Links, verbs_ends<3, false>);
RW_TEST_LINKS(VerbsSwitched, PlacingLinks, verbs_ends<3, false>);
RW_TEST_ORDERED_LINKS(VerbsStream, stream_ends<verbs_streams, 0>);
RW_TEST_ORDERED_LINKS(VerbsRelayed, stream_ends<verbs_streams, 0, 1>);

#ifdef RW_FAKE_VERBS
RW_TEST_LINKS(Verbs, SerialLinks, verbs_ends<1, true>, stream_ends<verbs_streams, 0>, stream_ends<verbs_streams, 0, 1>);
#else
RW_TEST_LINKS(ShmAndTcp, SerialLinks, shm_ends, stream_ends<tcp_streams, 0>, stream_ends<tcp_streams, 0, 0, 0>,
              stream_ends<tcp_streams, 1, 2>);
RW_TEST_ORDERED_LINKS(Shm, shm_ends);
RW_TEST_ORDERED_LINKS(Tcp, stream_ends<tcp_streams, 0>);
RW_TEST_ORDERED_LINKS(TcpStriped, stream_ends<tcp_streams, 0, 0, 0>);
RW_TEST_ORDERED_LINKS(TcpRelayed, stream_ends<tcp_streams, 1, 2>);

TEST(Probe, OverAStreamItFindsWrongBytesAndSilence) {
  const auto [a, b] = tcp_streams();
  const auto soon = Deadline::after(10s);
  ASSERT_TRUE(transport::send_probe(*a, 1, soon).ok());
  EXPECT_EQ(transport::check_probe(*b, 1, soon).message(), "");
  ASSERT_TRUE(transport::send_probe(*a, 1, soon).ok());
  EXPECT_THAT(transport::check_probe(*b, 2, soon).message(), HasSubstr("wrong bytes"));
  EXPECT_THAT(transport::check_probe(*b, 1, Deadline::after(10ms)).message(), HasSubstr("did not arrive"));
}

TEST(TcpStream, APeerThatDoesNotReadIsNotTakenForACut) {
  const auto [a, b] = tcp_streams();
  EXPECT_FALSE(transport::write_all(*a, std::string(64 << 20, 'x'), Deadline::after(1500ms)).ok());
  EXPECT_FALSE(a->drain());
  EXPECT_FALSE(a->is_cut(100ms));
}

TEST(StreamLink, DeliversAnAwaitedBodyWithoutTouchingTheArena) {
  const Ends ends = stream_ends<tcp_streams, 0, 0>();
  const Bytes body = pattern(kSlotBytes, 1);
  Bytes destination(body.size());
  transport::Awaited awaited{0, destination};
  ends[0]->put({0, 1, {}, 64, body.data(), body.size()});
  for (const auto deadline = Deadline::after(20s); ends[1]->signal(0) != 1 && !deadline.passed();) {
    ends[0]->progress(nullptr);
    ends[1]->progress(&awaited);
  }
  EXPECT_TRUE(awaited.delivered);
  EXPECT_EQ(first_difference(destination.data(), body), -1);
  EXPECT_EQ(first_difference(&ends[1]->arena()[64], Bytes(body.size())), -1);
}

TEST(Forwarder, DropsOneOwnersPathsAndGoesOnWithTheOthers) {
  const auto forwarder = transport::Forwarder::start(false);
  std::array<StreamEnds, 2> paths;
  for (const std::uint64_t owner : {0, 1}) {
    const auto [first, relay_in] = tcp_streams();
    const auto [relay_out, last] = tcp_streams();
    (*forwarder)->splice(relay_in, relay_out, owner);
    paths[owner] = {first, last};
  }
  (*forwarder)->drop(0);
  const auto deadline = Deadline::after(20s);
  EXPECT_FALSE(transport::read_exactly(*paths[0][1], 1, deadline).ok());
  EXPECT_NE(paths[0][1]->why_closed(), "");
  ASSERT_TRUE(transport::write_all(*paths[1][0], "on", deadline).ok());
  EXPECT_EQ(*transport::read_exactly(*paths[1][1], 2, deadline), "on");
}

TEST(StreamLink, RefusesAFrameOutsideTheArena) {
  const std::uint32_t end = 4096;
  for (const transport::StreamLink::Frame frame : {transport::StreamLink::Frame{1, {}, end - 8, 0, 0},
                                                   {1, {}, 4, 0, 0},
                                                   {1, {}, 0, 40, end},
                                                   {1, {}, 0, UINT32_MAX, 2},
                                                   {1, {}, 0, 40, UINT64_MAX}}) {
    auto [sender, receiver] = loopback_pair();
    const auto link = stream_link({std::make_shared<transport::TcpStream>(std::move(receiver))}, end);
    ASSERT_EQ(::send(sender.fd(), &frame, sizeof frame, 0), sizeof frame);
    link->sleep(10s);
    link->progress(nullptr);
    EXPECT_THAT(link->why_closed(), HasSubstr("outside the arena"));
    EXPECT_EQ(first_difference(link->arena().data(), Bytes(end)), -1);
  }
}

#endif

}  // namespace
}  // namespace rw::test
