#include "control/rendezvous.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/archive.hpp"
#include "base/digest.hpp"
#include "base/random.hpp"
#include "base/route.hpp"

namespace rw {
namespace {

/// Ranks started together on one machine have met by then, so such a job never listens on the network.
constexpr auto kHopeForOneMachine = std::chrono::seconds(1);

bool is_on_one_machine(const Launch& launch) {
  return launch.local_size == launch.size || is_loopback(launch.master_host);
}

Duration network_delay(const Launch& launch) { return launch.local_size ? Duration() : kHopeForOneMachine; }

bool names_this_machine(const std::string& host) {
  const auto ips = resolve(host);
  return ips.ok() && std::any_of(ips->begin(), ips->end(), is_local);
}

/// Hosts often cannot resolve each other's names, but they all reach the master.
std::string name_for_other_hosts(const Launch& launch) {
  if (launch.master_host.empty()) return host_name();
  if (names_this_machine(launch.master_host)) return launch.master_host;
  return own_address_toward(launch.master_host).value_or(host_name());
}

Result<std::unique_ptr<Meeting>> meet_through_store(const Launch& launch, const rw_store& store, Identity identity,
                                                    Duration timeout) {
  if (store.set == nullptr || store.get == nullptr) return invalid_argument("rw_options.store needs both set and get");
  const std::string key = "rankwire/meeting/" + launch.job_id;
  if (launch.rank == 0) {
    const std::string host = is_on_one_machine(launch) ? "" : name_for_other_hosts(launch);
    RW_ASSIGN(PrivateVenue place, open_private_venue(host, network_delay(launch)));
    const std::string value = encode(place.invitation);
    if (store.set(store.context, key.c_str(), value.data(), value.size()) != 0) {
      return make_error(RW_ERROR_SYSTEM, "the store could not set the key {}", key);
    }
    identity.job = place.invitation.local_name;
    return Meeting::host(std::move(place.venue), identity, timeout);
  }
  std::array<char, 1024> value{};
  std::size_t bytes = 0;
  if (store.get(store.context, key.c_str(), value.data(), value.size(), &bytes, to_seconds(timeout)) != 0) {
    return Error{RW_ERROR_TIMEOUT,
                 fmt::format("start-up failed; missing: rank 0, which has not set the store's key {}", key),
                 {0}};
  }
  const auto invitation = decode<Invitation>({value.data(), std::min(bytes, value.size())});
  if (!invitation) return invalid_argument("the store's key {} holds something that Rankwire did not write", key);
  identity.job = invitation->local_name;
  return Meeting::attend(*invitation, identity, timeout);
}

Result<std::unique_ptr<Meeting>> meet_at_master(const Launch& launch, Identity identity, Duration timeout) {
  const bool has_master = !launch.master_host.empty() && launch.master_port != 0;
  const bool one_machine =
      is_on_one_machine(launch) || (!has_master && !launch.local_size && launch.master_host.empty());
  if (one_machine ? launch.job_id.empty() && launch.master_port == 0 : !has_master) {
    return invalid_argument(
        "a job of {} ranks needs a meeting point: set MASTER_ADDR and MASTER_PORT, or RANKWIRE_MASTER=host:port, or "
        "start "
        "it with `rankwire run`",
        launch.size);
  }
  identity.job = fmt::format("{}/{}", launch.job_id, launch.master_port);
  Invitation invitation{fmt::format("@rankwire/{}/{:016x}", ::geteuid(), digest_of(identity.job)), {}};
  if (!one_machine) {
    invitation.host = launch.master_host;
    invitation.port = launch.master_port + (!launch.master_port_taken ? 0 : launch.master_port < 65535 ? 1 : -1);
  }
  if (!one_machine && launch.rank != launch.opener && !names_this_machine(launch.master_host)) {
    return Meeting::attend(invitation, identity, timeout);
  }

  const std::uint16_t port = std::exchange(invitation, {invitation.local_name, {}}).port;
  return Meeting::attend(invitation, identity, timeout, [&]() -> std::optional<Venue> {
    Result<Socket> local = Socket::listen({invitation.local_name});
    if (!local.ok()) return std::nullopt;
    Venue venue{std::move(*local), {}, network_delay(launch)};
    // On every interface, because the master's own name often resolves to 127.0.1.1 on the master itself.
    if (!one_machine) venue.open_to_network = [port] { return Socket::listen({"", port}); };
    return venue;
  });
}

}  // namespace

Result<PrivateVenue> open_private_venue(const std::string& host, Duration network_delay) {
  PrivateVenue place{{}, {"@rankwire/" + random_name(), host}};
  RW_ASSIGN(place.venue.local, Socket::listen({place.invitation.local_name}));
  if (host.empty()) return place;

  RW_ASSIGN(Socket bound, Socket::bind({is_loopback(host) ? host : "", 0}));
  place.invitation.port = bound.local_address().port;
  place.venue.network_delay = network_delay;
  place.venue.open_to_network = [socket = std::make_shared<Socket>(std::move(bound))]() -> Result<Socket> {
    RW_TRY(socket->start_listening());
    return std::move(*socket);
  };
  return place;
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

Result<Launch> describe_job(const rw_options& options, const Settings& settings, const Environment& environment) {
  if (options.size < 0)
    return invalid_argument("rw_options.size is {}; it must be 1 or more, or 0 to defer", options.size);
  if (options.rank < 0 || options.rank >= std::max(options.size, 1)) {
    return options.size == 0
               ? invalid_argument("rw_options.rank is {} but rw_options.size is not set", options.rank)
               : invalid_argument("rw_options.rank is {}; it must be from 0 to {}", options.rank, options.size - 1);
  }
  const Result<std::optional<Launch>> detected = detect_launch(environment);
  if (!detected.ok() && options.size == 0) return detected.status();
  Launch launch = detected.ok() ? detected->value_or(Launch{}) : Launch{};
  if (launch.launcher.empty() && options.size > 1) RW_TRY(read_master(environment, launch));
  if (options.size != 0) {
    // The launcher's placement says nothing about a differently numbered job, unless all of its ranks are here.
    if (options.size != launch.size)
      launch.local_size = launch.local_size == launch.size ? std::optional(options.size) : std::nullopt;
    launch.rank = options.rank;
    launch.size = options.size;
  }
  if (settings.master) {
    launch.master_host = settings.master->host;
    launch.master_port = settings.master->port;
    launch.master_port_taken = false;
  }
  if (!settings.job_id.empty()) launch.job_id = settings.job_id;
  return launch;
}

Result<std::unique_ptr<Meeting>> meet(const Launch& launch, const rw_store& store, const Key& key, Duration timeout,
                                      const Error& trouble) {
  if (launch.size == 1) return Meeting::host({}, {}, timeout);
  const Identity identity{launch.rank, launch.size, {}, trouble, key};
  if (store.set != nullptr || store.get != nullptr) return meet_through_store(launch, store, identity, timeout);
  return meet_at_master(launch, identity, timeout);
}

}  // namespace rw
