// Where `rankwire status` finds a rank: an abstract Unix socket, which admits only the rank's own user.
//
// The rank sends a Greeting, the client asks with one byte, and the rank answers with a Survey. A stopped rank
// cannot, so it keeps a Card in a file of its own, which only that user can open through /proc.
#pragma once

#include <list>

#include "bootstrap/connection.hpp"
#include "bootstrap/key.hpp"
#include "observer/survey.hpp"

namespace rw::observer {

/// A rank on another host that takes the same question, after a handshake.
struct Entrance {
  Address address;
  std::string hello;

  void fields(auto& archive) { archive(address, hello); }
};

struct Card {
  monitor::Roster roster;
  bootstrap::Key key = {};
  std::vector<Entrance> entrances = {};

  void fields(auto& archive) { archive(roster, key, entrances); }
};

/// Its layout never changes, so that different versions can tell each other apart.
struct Greeting {
  std::string version;
  bool reaches_all = false;

  void fields(auto& archive) { archive(version, reaches_all); }
};

class Endpoint {
 public:
  /// A socket's name goes on with the job's id, the rank, the job's size, the process and the card's descriptor, parted
  /// by '/'.
  static std::string prefix_of_own_user();

  /// A job runs without an endpoint if it must.
  Status open(const Card& card, int rank);

  /// A rank `reaches_all` while it has the job's first communicator.
  void admit(bootstrap::Connection client, bool reaches_all);
  void add_events(std::vector<pollfd>& events) const;

  /// Never waits. `has_events` says whether any of those came.
  void serve(bool has_events, bool reaches_all);

  bool is_asked() const;
  void answer(const Survey& survey);

 private:
  struct Client {
    enum class Stage : std::uint8_t { kGreeted, kAsked, kAnswered };

    bootstrap::Connection connection;
    Deadline deadline;
    Stage stage = Stage::kGreeted;
  };

  Fd card_;
  Socket listener_;
  Deadline listens_from_ = Deadline::after({});
  std::list<Client> clients_;
};

}  // namespace rw::observer
