#include "transport/forwarder.hpp"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <functional>

#include "util/thread.hpp"

namespace rw::transport {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kBufferBytes = 64 * 1024;

/// Longer than the gap between two collectives of a model's step, so that those never wait for an interrupt.
constexpr Duration kSpinFor = 2ms;

/// Nothing signals that a stream has drained.
constexpr int kDrainPollMs = 2;

}  // namespace

class Forwarder::Circuit {
 public:
  Circuit(std::shared_ptr<Stream> one, std::shared_ptr<Stream> other, std::uint64_t owner)
      : ways_{Way{one, other}, Way{std::move(other), std::move(one)}}, owner_(owner) {}

  /// One bufferful each way, so that circuits take turns. True if anything moved.
  bool move() {
    bool moved = false;
    for (Way& way : ways_) {
      if (way.held.empty()) way.held = {way.buffer.get(), way.from->read({way.buffer.get(), kBufferBytes})};
      if (way.held.empty()) continue;
      const iovec rest{way.held.data(), way.held.size()};
      const std::size_t written = way.to->write({&rest, 1});
      way.held = way.held.subspan(written);
      moved = moved || written != 0;
    }
    return moved;
  }

  /// After a move() that moved nothing: whether an end has closed, and all that it sent has gone on.
  bool is_finished() {
    is_closing_ = false;
    for (Way& way : ways_) {
      if (way.from->why_closed().empty() || !way.held.empty()) continue;
      if (way.to->drain()) return true;
      is_closing_ = true;
    }
    return false;
  }

  void watch(std::vector<pollfd>& events) {
    first_event_ = events.size();
    for (std::size_t i = 0; i < ways_.size(); ++i) {
      if (!ways_[i].from->watch({ways_[i].held.empty(), !ways_[1 - i].held.empty()}, events)) is_due = true;
    }
    end_event_ = events.size();
  }

  void hear(std::span<const pollfd> events) {
    const auto own = events.subspan(first_event_, end_event_ - first_event_);
    is_due = is_due || is_closing_ ||
             std::any_of(own.begin(), own.end(), [](const pollfd& event) { return event.revents != 0; });
  }

  std::uint64_t owner() const { return owner_; }
  bool is_closing() const { return is_closing_; }
  bool is_cheap_to_poll() const { return ways_[0].from->is_cheap_to_poll() && ways_[1].from->is_cheap_to_poll(); }

  bool is_due = true;

 private:
  struct Way {
    std::shared_ptr<Stream> from;
    std::shared_ptr<Stream> to;
    std::unique_ptr<std::byte[]> buffer = std::make_unique_for_overwrite<std::byte[]>(kBufferBytes);
    std::span<std::byte> held = {};
  };

  std::array<Way, 2> ways_;
  std::uint64_t owner_;
  std::size_t first_event_ = 0;
  std::size_t end_event_ = 0;
  bool is_closing_ = false;
};

Result<std::unique_ptr<Forwarder>> Forwarder::start(bool may_spin) {
  Fd wake(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake) return system_error("create an event descriptor");
  return unless_out_of_threads([&] { return Result(std::make_unique<Forwarder>(std::move(wake), may_spin)); });
}

Forwarder::Forwarder(Fd wake, bool may_spin)
    : wake_(std::move(wake)), may_spin_(may_spin), thread_(start_thread("rw-relay", [this] { run(); })) {}

Forwarder::~Forwarder() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = has_news_ = true;
  }
  ::eventfd_write(wake_.get(), 1);
  thread_.join();
}

void Forwarder::splice(std::shared_ptr<Stream> one, std::shared_ptr<Stream> other, std::uint64_t owner) {
  const std::lock_guard lock(mutex_);
  arrivals_.emplace_back(std::move(one), std::move(other), owner);
  ++open_circuits_;
  has_news_ = true;
  ::eventfd_write(wake_.get(), 1);
}

void Forwarder::drop(std::uint64_t owner) {
  const std::lock_guard lock(mutex_);
  dropped_owners_.push_back(owner);
  has_news_ = true;
  ::eventfd_write(wake_.get(), 1);
}

void Forwarder::linger(Duration delivery_timeout) const {
  std::uint64_t moves_seen = moves_;
  for (auto deadline = Deadline::after(delivery_timeout); open_circuits_ != 0 && !deadline.passed();) {
    std::this_thread::sleep_for(1ms);
    if (std::exchange(moves_seen, moves_) != moves_) deadline = Deadline::after(delivery_timeout);
  }
}

void Forwarder::run() {
  for (;;) {
    if (has_news_) {
      const std::lock_guard lock(mutex_);
      if (is_stopping_) return;
      eventfd_t count = 0;
      ::eventfd_read(wake_.get(), &count);
      has_news_ = false;
      circuits_.splice(circuits_.end(), arrivals_);
      for (const std::uint64_t owner : std::exchange(dropped_owners_, {})) {
        open_circuits_ -= circuits_.remove_if([&](const Circuit& circuit) { return circuit.owner() == owner; });
      }
    }
    bool moved = false;
    open_circuits_ -= circuits_.remove_if([&](Circuit& circuit) {
      if (!circuit.is_due) return false;
      circuit.is_due = circuit.move();
      moved = moved || circuit.is_due;
      return !circuit.is_due && circuit.is_finished();
    });
    if (moved) ++moves_;
    if (moved && may_spin_ && std::all_of(circuits_.begin(), circuits_.end(), std::mem_fn(&Circuit::is_cheap_to_poll)))
      spin();
    sleep();
  }
}

void Forwarder::spin() {
  for (auto quiet = Deadline::after(kSpinFor); !quiet.passed() && !has_news_.load(std::memory_order_relaxed);) {
    for (Circuit& circuit : circuits_) {
      if (!circuit.move()) continue;
      quiet = Deadline::after(kSpinFor);
      ++moves_;
    }
  }
}

void Forwarder::sleep() {
  events_.assign(1, {wake_.get(), POLLIN, 0});
  for (Circuit& circuit : circuits_) circuit.watch(events_);
  const auto any = [&](auto holds) { return std::any_of(circuits_.begin(), circuits_.end(), std::mem_fn(holds)); };
  ::poll(events_.data(), events_.size(), any(&Circuit::is_due) ? 0 : any(&Circuit::is_closing) ? kDrainPollMs : -1);
  for (Circuit& circuit : circuits_) circuit.hear(events_);
}

}  // namespace rw::transport
