#pragma once

#include <string_view>
#include <vector>

namespace rw::tool::paste {

/// Terminals drop the tab at which they wrap a line, which leaves "NIC8NIC9" or "SYS0-55". This parts each word that is
/// made wholly of the words of nvidia-smi's tables.
void part_glued_words(const std::vector<std::string_view>& words, std::vector<std::string_view>& parted);

}  // namespace rw::tool::paste
