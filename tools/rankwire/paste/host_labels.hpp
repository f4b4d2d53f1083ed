// The name that pdsh, clush, docker compose and kubectl put in front of each line of a host's output.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rw::tool::paste {

/// Above any rank.
inline constexpr int kFirstHostLabel = 1 << 24;

/// Puts a number in each name's place, as srun labels a rank's lines: kFirstHostLabel for the first of `hosts`, and so
/// on. Names that `hosts` lacks are added.
std::string number_hosts(std::string_view text, std::vector<std::string>& hosts);

}  // namespace rw::tool::paste
