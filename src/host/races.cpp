// Calls in different queues race, so neither may write what the other uses. A send whose bytes a later call would
// overwrite goes on from a copy; any other such call is refused.
#include "host/engine.hpp"

namespace rw::host {
namespace {

/// Calls `visit(role, bytes)` for each range of memory that the task uses.
template <class Visit>
void for_each_buffer(const Task& task, std::size_t ranks, Visit visit) {
  using Role = OpenBuffers::Role;
  const algorithms::Collective kind = task.signature.collective();
  const Role reader = algorithms::is_point_to_point(kind) ? Role::kSent : Role::kCollectiveInput;
  const Role writer = algorithms::is_point_to_point(kind) ? Role::kReceived : Role::kCollectiveOutput;
  task.in_blocks.for_each_range(task.in, ranks, [&](OpenBuffers::Bytes block) { visit(reader, block); });

  // In place, a broadcast, gather or scatter does not write the part of its output that is its input.
  const bool keeps_input = !algorithms::traits_of(kind).has_op && kind != algorithms::Collective::kAllToAll &&
                           kind != algorithms::Collective::kAllToAllV;
  const std::size_t kept_bytes = keeps_input && task.in != nullptr ? task.in_blocks.total : 0;
  task.out_blocks.for_each_range(task.out, ranks, [&](OpenBuffers::Bytes block) {
    const auto offset_in_block = [&](std::size_t offset_in_input) {
      const auto start = reinterpret_cast<std::uintptr_t>(block.data());
      return std::clamp(reinterpret_cast<std::uintptr_t>(task.in) + offset_in_input, start, start + block.size()) -
             start;
    };
    for (const auto part : {block.first(offset_in_block(0)), block.subspan(offset_in_block(kept_bytes))}) {
      if (!part.empty()) visit(writer, part);
    }
  });
}

/// Collectives run one at a time, and reads do not disturb each other.
bool may_race(OpenBuffers::Role a, OpenBuffers::Role b) {
  using Role = OpenBuffers::Role;
  const auto [low, high] = std::minmax(a, b);
  return a == Role::kReceived || b == Role::kReceived || (low == Role::kSent && high == Role::kCollectiveOutput);
}

}  // namespace

void Engine::note_buffers(Part& part, std::size_t index) {
  for_each_buffer(part.task, work_.peers.size(), [&](OpenBuffers::Role role, OpenBuffers::Bytes memory) {
    part.buffers.push_back(open_buffers_.add(role, memory.data(), {memory.size(), part.request, index}));
  });
}

Status Engine::prevent_races(const Task& task, std::size_t queue) {
  const Part* rival = nullptr;
  const auto look_at = [&](const OpenBuffers::Use& use) {
    Part& other = use.request->parts_[use.part];
    // A peer's messages keep their order only within a tag.
    const bool is_receive = task.signature.collective() == algorithms::Collective::kRecv;
    if (other.queue == queue && queue != kNoQueue &&
        (!is_receive || other.task.signature.tag() == task.signature.tag()))
      return false;
    if (other.task.signature.collective() != algorithms::Collective::kSend) {
      // A group's calls run together, however far the background thread has got with them.
      if (other.is_open() || (is_in_group() && other.group == groups_)) rival = &other;
    } else if (other.is_open() && other.copied_input.empty()) {
      other.copied_input.assign(other.task.in, other.task.in + use.bytes);
      other.task.in = other.copied_input.data();
      work_.awaits_sources = true;
    }
    return rival != nullptr;
  };
  for_each_buffer(task, work_.peers.size(), [&](OpenBuffers::Role role, OpenBuffers::Bytes memory) {
    for (const OpenBuffers::Role other : OpenBuffers::kRoles) {
      if (rival == nullptr && may_race(role, other)) open_buffers_.any_of(other, memory, look_at);
    }
  });
  if (rival == nullptr) return {};
  return invalid_argument(
      "its buffer overlaps that of {}, which has not finished, and one of them writes it; wait for that call first, or "
      "use rw_send_recv to exchange in place",
      monitor::label(rival->call()));
}

}  // namespace rw::host
