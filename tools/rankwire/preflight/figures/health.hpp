// How a link or a group fared, and the one way in which every picture shows it: by shape as well as by colour.
#pragma once

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/report/drawing.hpp"

namespace rw::tool::preflight::figures {

/// From best to worst.
enum class Health : std::uint8_t { kSound, kSlow, kWrong, kDead };

Health health_of(const Measurement& measurement);
Health health_of(const RailRate& rail);

/// "ok", "slow", "wrong data" or "dead".
const char* name_of(Health health);
report::Colour colour_of(Health health);

/// A dot, a triangle, a diamond or a cross.
void add_mark(report::Drawing& drawing, report::Point centre, double radius, Health health,
              const std::string& tip = {});

/// The marks of the three faults with their names, in a row that starts at `at`. Gives where it ends.
report::Point add_key_to_faults(report::Drawing& drawing, report::Point at);

/// "node1 mlx5_0 → node2 mlx5_0: 11.20 GB/s, slow".
std::string describe(const RailRate& rail);

/// The link scan's rails, or without any, one for each sender and receiver of inter-p2p at its largest size.
struct MeasuredLinks {
  std::string source;  ///< The test's token.
  std::vector<RailRate> rails;
};

MeasuredLinks measured_links(const Diagnosis& diagnosis);

}  // namespace rw::tool::preflight::figures
