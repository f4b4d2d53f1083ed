#include "bootstrap/tally_tree.hpp"

#include <utility>

namespace rw::bootstrap {

TreeNode::TreeNode(Socket listener, const TreePlace& place, Deadline deadline)
    : listener_(std::move(listener)), ticket_(place.ticket) {
  if (!place.parent) return;
  Result<Socket> socket = Socket::connect(*place.parent, deadline.at_most(kTreeTimeout));
  if (!socket.ok()) return;
  parent_ = Connection(std::move(*socket));
  parent_.trust();
  parent_.send(ticket_);
}

/// Every child has connected before its first vote.
void TreeNode::admit_children() {
  constexpr int kMaxCallers = 64;
  const Socket listener = std::exchange(listener_, {});
  const auto deadline = Deadline::after(kPollInterval);
  for (int callers = 0; callers < kMaxCallers; ++callers) {
    Result<Socket> socket = listener.accept();
    if (!socket.ok() || !*socket) return;
    Connection caller(std::move(*socket));
    if (caller.receive<std::string>(deadline) == ticket_) children_.push_back(std::move(caller));
  }
}

void TreeNode::pass_on(const Tally& tally) {
  if (listener_) admit_children();
  if (children_.empty()) return;
  const Connection::Frame frame = Connection::frame(encode(tally));
  for (Connection& child : children_) child.send_frame(frame);
  const auto deadline = Deadline::after(kTreeTimeout);
  std::erase_if(children_, [&](Connection& child) { return !child.flush(deadline); });
}

}  // namespace rw::bootstrap
