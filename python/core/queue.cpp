#include "queue.hpp"

namespace nb = nanobind;

namespace rw::python {
namespace {

Operation& operation_in(nb::handle object) { return nb::cast<Operation&>(object); }

}  // namespace

class Queue::Lock {
 public:
  Lock(Queue& queue, bool blocks) : lock_(queue.mutex_, std::try_to_lock) {
    if (lock_ || !blocks) return;
    const nb::gil_scoped_release released;
    lock_.lock();
  }

  bool is_held() const { return lock_.owns_lock(); }

  /// Dropping a tensor can run any Python code, so that waits until the mutex is free.
  void drop_later(nb::object operation) { finished_.push_back(std::move(operation)); }

 private:
  std::vector<nb::object> finished_;
  std::unique_lock<std::mutex> lock_;
};

Queue::~Queue() {
  // The library may still be using their memory.
  for (auto& [line, operations] : lines_) {
    for (nb::object& operation : operations) operation.release();
  }
}

void Queue::run(Operation& operation, std::intptr_t stream, bool as_group) {
  const Lock lock(*this, true);
  operation.start(runner_, stream, as_group);
  operation.finish(runner_, true);
}

void Queue::add(nb::object operation, Line line) {
  operation_in(operation);  // refuses anything else
  Lock lock(*this, true);
  advance(lock, line, nullptr);
  lines_[line].push_back(std::move(operation));
  start_ready(line);
}

void Queue::poll(Line line) {
  Lock lock(*this, false);
  if (!lock.is_held()) return;
  advance(lock, line, nullptr);
  if (line != kCollectives && is_deferring()) advance(lock, kCollectives, nullptr);
}

void Queue::wait(const Operation& operation, Line line) {
  if (operation.is_done()) return;
  Lock lock(*this, true);
  advance(lock, line, &operation);
}

void Queue::finish_collectives() {
  if (last_of(kCollectives) == nullptr) return;
  Lock lock(*this, true);
  advance(lock, kCollectives, last_of(kCollectives));
}

bool Queue::is_deferring() const {
  const Operation* last = last_of(kCollectives);
  return last != nullptr && !last->is_started();
}

bool Queue::copies_out(Line line) const {
  const Operation* last = last_of(line);
  return last != nullptr && last->copies_out();
}

std::vector<std::pair<nb::object, Queue::Line>> Queue::open() const {
  std::vector<std::pair<nb::object, Line>> all;
  for (const auto& [line, operations] : lines_) {
    for (const nb::object& operation : operations) all.emplace_back(operation, line);
  }
  return all;
}

const Operation* Queue::last_of(Line line) const {
  const auto found = lines_.find(line);
  return found == lines_.end() || found->second.empty() ? nullptr : &operation_in(found->second.back());
}

void Queue::start_ready(Line line) {
  const Operation* last = last_of(line);
  if (last == nullptr || last->is_started()) return;
  const std::deque<nb::object>& operations = lines_[line];
  if (line != kCollectives) return operation_in(operations.back()).start(runner_, Operation::kBackground);
  for (const nb::object& each : operations) {
    Operation& operation = operation_in(each);
    if (operation.copies_in() && !each.is(operations.front())) return;
    operation.start(runner_, Operation::kBackground);
    if (operation.copies_out()) return;
  }
}

/// Waits for the operations up to `awaited`. With none, it only takes those that are over.
void Queue::advance(Lock& lock, Line line, const Operation* awaited) {
  std::deque<nb::object>& operations = lines_[line];
  while (!operations.empty() && (awaited == nullptr || !awaited->is_done())) {
    if (!operation_in(operations.front()).finish(runner_, awaited != nullptr)) return;
    lock.drop_later(std::move(operations.front()));
    operations.pop_front();
    start_ready(line);
  }
}

}  // namespace rw::python
