// Gives the control plane any bytes: as each kind of message, and as what a running monitor's neighbour sends.
#include <sys/socket.h>

#include <cstdlib>

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/messages.hpp"
#include "comm/connections/hop_setup.hpp"
#include "monitor/monitor.hpp"

namespace rw {
namespace {

/// Whatever decodes must keep its length and its meaning when it is sent on.
template <class Message>
void decode_as(std::string_view bytes) {
  const std::optional<Message> message = decode<Message>(bytes);
  if (!message) return;
  const std::string again = encode(*message);
  if (again.size() != bytes.size() || encode(decode<Message>(again).value()) != again) std::abort();
}

/// The neighbour hangs up after `bytes`. The monitor may blame only ranks that exist.
void tell_a_monitor(const std::string& bytes) {
  constexpr int kRanks = 3;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0) std::abort();
  ::send(ends[1], bytes.data(), bytes.size(), 0);
  ::close(ends[1]);
  monitor::Monitor::Setup setup{0, {10, 11, 12}, std::chrono::seconds(1), {}, nullptr};
  setup.neighbours[1].add(monitor::ControlPath(bootstrap::Connection(Socket(Fd(ends[0])))));
  const std::unique_ptr<monitor::Monitor> monitor = std::move(*monitor::Monitor::start(std::move(setup)));
  const monitor::Signature signature = monitor::Signature::of(algorithms::Collective::kAllReduce, 1, RW_F32);
  monitor->set_wait({1, {monitor->log().record(signature), signature}, true, true});
  while (monitor->is_connected_to(1)) std::this_thread::yield();
  monitor->time_out(std::chrono::seconds(1));
  for (const int rank : monitor->failure().ranks) {
    if (rank < 0 || rank >= kRanks) std::abort();
  }
}

/// A monitor's message around a heartbeat. The fuzzer would seldom get both the length and the layout right.
std::string framed_heartbeat(std::string_view bytes) {
  monitor::Heartbeat heartbeat;
  Decoder decoder(bytes);
  decoder(heartbeat);
  return encode(encode(static_cast<std::uint8_t>(bytes.size() % 2)) + encode(heartbeat) + encode(std::uint64_t{0}) +
                encode(Error{}) + std::string(3 * sizeof(std::uint32_t), '\0'));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size == 0) return 0;
  const std::string rest(data + 1, data + size);
  switch (data[0] % 11) {
    case 0: decode_as<bootstrap::Hello>(rest); break;
    case 1: decode_as<bootstrap::Ballot>(rest); break;
    case 2:
      decode_as<bootstrap::Answer>(rest);
      decode_as<bootstrap::Tally>(rest);
      break;
    case 3: decode_as<bootstrap::BootstrapAddress>(rest); break;
    case 4: decode_as<plan::PlanInputs>(rest); break;
    case 5: decode_as<comm::connections::PathCall>(rest); break;
    case 6: decode_as<comm::connections::Verdict>(rest); break;
    case 7: decode_as<Error>(rest); break;
    case 8: tell_a_monitor(rest); break;
    case 9: tell_a_monitor(encode(rest)); break;
    default: tell_a_monitor(framed_heartbeat(rest)); break;
  }
  return 0;
}

}  // namespace rw
