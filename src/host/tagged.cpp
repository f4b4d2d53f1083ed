// Tagged receives. A peer's messages come in the order in which they were sent, each with its tag in its signature.
//
// While a receive waits for a peer, the engine looks at that peer's next message. If a receive takes it, that becomes
// a plain receive of just this message, and the bytes go straight to its buffer. If none does, the message is *set
// aside*: received into the heap, so that those behind it can be seen. So a send needs no round trip to be matched.
#include "algorithms/generate.hpp"
#include "host/engine.hpp"
#include "reduce/types.hpp"

namespace rw::host {
namespace {

std::size_t bytes_of(const monitor::Signature& signature) {
  return signature.count * reduce::kTypeBytes[signature.type()];
}

bool fits(const monitor::Signature& message, const monitor::Signature& receive) {
  return message.type() == receive.type() && message.count <= receive.count;
}

void make_receive_of(const monitor::Signature& message, Task& task) {
  task.signature = message.as(algorithms::Collective::kRecv);
  task.longest_block = bytes_of(message);
  task.out_blocks = {task.longest_block, task.longest_block};
  task.in_blocks = task.out_blocks;
}

}  // namespace

Result<Request*> Engine::start_tagged_receive(const Task& task, int source, int* sender) {
  RW_TRY(start_background());
  const auto lock = take_over();
  const std::size_t queue = source == RW_ANY_SOURCE ? kNoQueue : receive_queue(source);
  if (requests_in_use_ != 0 && !work_.monitor.has_failed()) RW_TRY(prevent_races(task, queue));
  inboxes_.resize(work_.peers.size());
  Request& request = new_request();
  Part& part = fill(request, 0, task, queue, false);
  part.is_unmatched = true;
  part.source = source;
  part.sender = sender;
  if (work_.monitor.has_failed()) return finish(request);

  if (const std::optional<Matcher::Message> message = matcher_.take_message(source, task.signature.tag())) {
    deliver(*message, part);
  } else {
    matcher_.add(part);
    part.is_listener = true;
    activity_.count_listener(source, +1);
  }
  return hand_over(request);
}

Status Engine::cancel(Request* request, bool& cancelled) {
  RW_TRY(check_held(request));
  const auto lock = take_over();
  cancelled = request->parts_[0].is_unmatched;
  if (cancelled) {
    watchdog_.note_end_of_wait();
    release(*request);
  }
  return {};
}

void Engine::match_receives() {
  for (int peer = 0; peer < std::ssize(work_.peers); ++peer) {
    if (!matcher_.wants(peer) || queues_[receive_queue(peer)].tail != nullptr) continue;
    const transport::Envelope* const envelope = work_.peers[peer].point_to_point.peek();
    if (envelope == nullptr) continue;
    const monitor::Signature message = envelope->signature;
    std::unique_ptr<Inbox>& inbox = inboxes_[peer];
    if (!inbox) inbox = std::make_unique<Inbox>(Inbox{algorithms::receive_schedule(peer)});

    Part* part = matcher_.take_receive(peer, message.tag());
    if (part != nullptr) {
      part->is_unmatched = false;
      if (part->sender != nullptr) *part->sender = peer;
      // If it does not fit, the operation reports the mismatch.
      if (fits(message, part->task.signature)) make_receive_of(message, part->task);
    } else if (part = make_room(*inbox, peer, message); part == nullptr) {
      return;
    }
    part->task.peer = peer;
    part->task.schedule = &inbox->schedule;
    part->queue = receive_queue(peer);
    join_queue(*part, true);
    ++work_.steps_done;
  }
}

Part* Engine::make_room(Inbox& inbox, int peer, const monitor::Signature& message) {
  try {
    if (!reduce::is_valid(message.type())) throw std::bad_alloc();
    inbox.bytes.resize(bytes_of(message));
  } catch (const std::exception&) {
    work_.monitor.fail(
        {RW_ERROR_SYSTEM,
         fmt::format("rank {} has no memory to keep {} from rank {}, which no receive has asked for",
                     work_.monitor.numbers()(work_.rank), monitor::describe(message), work_.monitor.numbers()(peer)),
         {work_.rank}});
    return nullptr;
  }
  if (!inbox.part) inbox.part = std::make_unique<Part>();
  Part& part = *inbox.part;
  make_receive_of(message, part.task);
  part.task.out = inbox.bytes.data();
  part.source = peer;
  part.timeout = timeout_;
  return &part;
}

void Engine::set_aside(const Part& part) {
  const monitor::Call call = part.call();
  Matcher::Message message{part.source, call, std::exchange(inboxes_[part.source]->bytes, {})};
  if (Part* const receive = matcher_.take_receive(part.source, call.signature.tag())) return deliver(message, *receive);
  matcher_.add(std::move(message));
}

void Engine::deliver(const Matcher::Message& message, Part& receive) {
  if (!fits(message.call.signature, receive.task.signature)) {
    return work_.monitor.fail(monitor::mismatch(message.call.number, work_.rank, receive.task.signature, message.sender,
                                                message.call.signature.as(algorithms::Collective::kSend),
                                                work_.monitor.numbers()));
  }
  std::ranges::copy(message.bytes, receive.task.out);
  if (receive.sender != nullptr) *receive.sender = message.sender;
  receive.is_unmatched = false;
  go_on_after(*receive.request);
}

/// A receive from any source waits for the first peer that could still send.
Engine::Stall Engine::stall_of_unmatched(const Part& receive) const {
  int peer = receive.source;
  for (int step = 1, size = static_cast<int>(work_.peers.size()); peer == RW_ANY_SOURCE; ++step) {
    const int next = (work_.rank + step) % size;
    if (step >= size - 1 || work_.peers[next].point_to_point.link().why_closed().empty()) peer = next;
  }
  const Queue& queue = queues_[receive_queue(peer)];
  const bool is_from_anyone = receive.source == RW_ANY_SOURCE;
  return {peer,
          {started(receive_queue(peer)) + 1, receive.task.signature},
          !is_from_anyone && queue.tail == nullptr,
          receive.timeout,
          is_from_anyone};
}

}  // namespace rw::host
