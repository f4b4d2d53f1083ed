// The shared-memory channel under ThreadSanitizer, which finds on any CPU the missing ordering that only Arm would
// show. It pairs accesses by address, so here both ends use one mapping, where two processes each have their own.
#include <gtest/gtest.h>

#include <thread>
#include <vector>

#include "transport/channel.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's hook
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() { return "halt_on_error=1"; }

namespace rw::transport {
namespace {

constexpr std::size_t kSlotBytes = 4096;
constexpr std::size_t kArenaBytes = Channel::arena_bytes(kSlotBytes);
/// In the signal's cache line, claimed by the sender, and claimed by the receiver.
constexpr std::array<std::size_t, 3> kSizes = {8, 1000, kSlotBytes};
constexpr int kMessages = 10 * Channel::kSlots;

class MappedLink final : public Link {
 public:
  MappedLink(std::byte* arena, std::byte* peer_arena) : Link({arena, kArenaBytes}, peer_arena) {}
  std::string why_closed() override { return ""; }
  void sleep(Duration /*duration*/) override {}
};

class Ordering : public testing::Test {
 protected:
  /// Runs each function on a thread of its own, with its end of the channel.
  void run(ChannelKind kind, const auto& first, const auto& second) {
    MappedLink a(memory_->data(), memory_->data() + kArenaBytes);
    MappedLink b(memory_->data() + kArenaBytes, memory_->data());
    const std::jthread other([&] { second(Channel(b, kind, kSlotBytes)); });
    first(Channel(a, kind, kSlotBytes));
  }

  static std::vector<std::byte> message(int number) {
    return std::vector(kSizes[number % kSizes.size()], static_cast<std::byte>(number));
  }

  static void send(Channel& channel, int number) {
    while (!channel.can_send()) std::this_thread::yield();
    channel.send({.call = static_cast<std::uint32_t>(number)}, message(number).data(), message(number).size());
  }

  static void await(Channel& channel, int number) {
    while (channel.peek() == nullptr) std::this_thread::yield();
    EXPECT_EQ(channel.peek()->call, number);
  }

  static void receive(Channel& channel, int number) {
    await(channel, number);
    std::vector<std::byte> received(message(number).size());
    channel.take(received);
    EXPECT_EQ(received, message(number));
  }

 private:
  Result<Mapping> memory_ = Mapping::zeros(2 * kArenaBytes);
};

TEST_F(Ordering, CreditsThatTravelAloneHandSlotsBack) {
  run(
      ChannelKind::kPointToPoint,
      [](Channel sender) {
        for (int i = 0; i < kMessages; ++i) send(sender, i);
      },
      [](Channel receiver) {
        for (int i = 0; i < kMessages; ++i) receive(receiver, i);
      });
}

TEST_F(Ordering, CreditsThatRideOnMessagesHandSlotsBack) {
  const auto exchange = [](Channel channel) {
    for (int i = 0; i < kMessages; ++i) {
      send(channel, i);
      channel.prepare_next(message(i + 1).size());
      receive(channel, i);
    }
  };
  run(ChannelKind::kCollective, exchange, exchange);
}

TEST_F(Ordering, AReplyHandsOverWhatWasWrittenInItsSlot) {
  const auto ask = [](Channel channel) {
    for (int i = 0; i < kMessages; ++i) {
      send(channel, i);
      channel.expect_reply();
      std::vector<std::byte> reply(message(i).size());
      while (!channel.collect(reply)) std::this_thread::yield();
      EXPECT_EQ(reply, std::vector(reply.size(), std::byte{0xFF}));
    }
  };
  const auto answer = [](Channel channel) {
    for (int i = 0; i < kMessages; ++i) {
      await(channel, i);
      const std::size_t bytes = message(i).size();
      std::fill_n(channel.payload(bytes), bytes, std::byte{0xFF});
      channel.reply(channel.payload(bytes), bytes);
    }
  };
  run(ChannelKind::kCollective, ask, answer);
}

}  // namespace
}  // namespace rw::transport
