#include "rankwire/smoke/children.hpp"

#include <fcntl.h>
#include <poll.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "rankwire/files/whole_file.hpp"
#include "rankwire/launch/child_process.hpp"

namespace rw::tool::smoke {
namespace {

constexpr Duration kTick = std::chrono::seconds(1);
constexpr Duration kTimeToStart = std::chrono::seconds(30);

/// A driver frees a dead process's GPU memory in about this time, and the next job should find it free.
constexpr Duration kTimeToDie = std::chrono::seconds(2);

/// On the wire, its length comes first.
struct Message {
  std::string step;
  double limit_seconds = 0;
  std::optional<std::string> answer = {};
  std::optional<Error> failure = {};

  void fields(auto& archive) { archive(step, limit_seconds, answer, failure); }
};

void send(const Fd& pipe, const Message& message) {
  if (!files::write_all(pipe, encode(encode(message)))) ::_exit(1);
}

void run_task(const ChildTask& task, const Fd& pipe) {
  // A launcher waits for the job's output to close, which a child that is left behind would keep open.
  const int null = ::open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null, stream);
  const Result<std::string> answer = task([&](const std::string& step, Duration limit) {
    send(pipe, {step, to_seconds(limit)});
  });
  send(pipe, answer.ok() ? Message{"", 0, *answer} : Message{"", 0, {}, answer.status().error()});
}

class Child {
 public:
  explicit Child(const ChildTask& task) {
    auto started = launch::ChildProcess::start([&](const Fd& pipe) { run_task(task, pipe); }, pipe_);
    if (started.ok()) {
      process_.emplace(std::move(*started));
    } else {
      finish(started.status());
    }
  }

  bool is_running() const { return !outcome_; }
  const ChildOutcome& outcome() const { return *outcome_; }
  pollfd event() const { return {pipe_.get(), POLLIN, 0}; }
  Duration time_left() const { return deadline_.left(); }

  void attend(bool is_readable) {
    if (is_readable) {
      receive();
    } else if (deadline_.passed()) {
      finish(make_error(RW_ERROR_TIMEOUT, "no answer within {:g} s, while {}", step_.limit_seconds, step_.step));
    }
  }

  /// Empty if it outlives the deadline.
  std::optional<launch::Ending> await_death(Deadline deadline) const {
    if (!process_) return std::nullopt;
    while (!process_->ending() && !deadline.passed()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return process_->ending();
  }

 private:
  void receive() {
    char bytes[1 << 14];
    const ssize_t count = ::read(pipe_.get(), bytes, sizeof bytes);
    if (count == 0) return finish(explain_death());
    if (count > 0) received_.append(bytes, count);
    for (std::uint32_t length = 0; received_.size() >= sizeof length && is_running();) {
      std::memcpy(&length, received_.data(), sizeof length);
      if (received_.size() < sizeof length + length) break;
      step_ = decode<Message>(received_.substr(sizeof length, length)).value_or(step_);
      received_.erase(0, sizeof length + length);
      deadline_ = Deadline::after(from_seconds(step_.limit_seconds));
      if (step_.answer) finish({});
      if (step_.failure) finish(*step_.failure);
    }
  }

  Error explain_death() {
    const int signal = await_death(Deadline::after(kTimeToDie)).value_or(launch::Ending()).signal;
    return make_error(RW_ERROR_SYSTEM, "its process ended{}, while {}",
                      signal != 0 ? fmt::format(" ({})", ::strsignal(signal)) : "", step_.step);
  }

  void finish(Status status) {
    outcome_ = {std::move(status), step_.answer.value_or(""), to_seconds(Clock::now() - started_)};
    pipe_ = Fd();
    if (process_) process_->send(SIGKILL);
  }

  std::optional<launch::ChildProcess> process_;
  Fd pipe_;
  std::string received_;
  Clock::time_point started_ = Clock::now();
  Message step_ = {"starting", to_seconds(kTimeToStart)};
  Deadline deadline_ = Deadline::after(kTimeToStart);
  std::optional<ChildOutcome> outcome_;
};

}  // namespace

std::vector<ChildOutcome> run_in_children(const std::vector<ChildTask>& tasks, const std::function<void()>& on_tick) {
  ::signal(SIGCHLD, SIG_DFL);  // If it were ignored, a dead child's id would be free for reuse at once.
  std::vector<Child> children(tasks.begin(), tasks.end());
  for (Deadline tick = Deadline::after(kTick); std::ranges::any_of(children, &Child::is_running);) {
    std::vector<pollfd> events;
    Deadline wake = tick;
    for (const Child& child : children) {
      events.push_back(child.event());
      if (child.is_running()) wake = wake.at_most(child.time_left());
    }
    ::poll(events.data(), events.size(), wake.left_ms());
    for (std::size_t i = 0; i < children.size(); ++i) {
      if (children[i].is_running()) children[i].attend(events[i].revents != 0);
    }
    if (!tick.passed()) continue;
    on_tick();
    tick = Deadline::after(kTick);
  }

  const Deadline last_chance = Deadline::after(kTimeToDie);
  std::vector<ChildOutcome> outcomes;
  for (const Child& child : children) {
    child.await_death(last_chance);
    outcomes.push_back(child.outcome());
  }
  return outcomes;
}

}  // namespace rw::tool::smoke
