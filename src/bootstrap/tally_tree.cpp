#include "bootstrap/tally_tree.hpp"

namespace rw::bootstrap {

TreeNode::TreeNode(Socket listener, const TreePlace& place, const Key& key, Deadline deadline)
    : handshakes_(Admission(key.with(place.ticket))) {
  handshakes_.listen_on(std::move(listener));
  if (!place.parent) return;
  deadline = deadline.at_most(kTreeTimeout);
  Result<Socket> socket = Socket::connect(*place.parent, deadline);
  if (!socket.ok()) return;
  Result<Handshake> parent = handshake(std::move(*socket), Admission(key.with(place.ticket)), "", deadline);
  if (parent.ok()) parent_ = std::move(parent->connection);
}

void TreeNode::add_events(std::vector<pollfd>& events) const {
  handshakes_.add_events(events);
  events.push_back(parent_.event());
}

std::optional<Tally> TreeNode::receive() {
  const Status greeted =
      handshakes_.greet_bytes([&](const std::string&, Connection child) { children_.push_back(std::move(child)); });
  // With no descriptor to accept on, the listener would wake us for ever.
  if (!greeted.ok()) handshakes_ = HandshakeServer(Admission());
  return has_parent() ? parent_.receive<Tally>() : std::nullopt;
}

void TreeNode::pass_on(const Tally& tally) {
  if (children_.empty()) return;
  const Connection::Frame frame = Connection::frame(encode(tally));
  for (Connection& child : children_) child.send_frame(frame);
  const auto deadline = Deadline::after(kTreeTimeout);
  std::erase_if(children_, [&](Connection& child) { return !child.flush(deadline); });
}

}  // namespace rw::bootstrap
