// The XML documents in a paste: NCCL's and RCCL's <system>, and hwloc's <topology>.
#pragma once

#include <pugixml.hpp>
#include <string_view>

#include "rankwire/paste/merger.hpp"

namespace rw::tool::paste {

inline constexpr std::size_t kDeepestXml = 256;

struct XmlDocument {
  snapshot::Source source;
  std::string_view text;
  pugi::xml_node root;
  bool is_cut = false;  ///< It has "..." in it, or ends with elements open, which have been closed for it.

  snapshot::Source place_of(pugi::xml_node node) const;
};

Status find_xml(const std::string& file, std::string_view text, Merger& merger);

Result<snapshot::Reading> read_nccl_xml(const XmlDocument& document);
Result<snapshot::Reading> read_hwloc_xml(const XmlDocument& document);

bool is_elision(pugi::xml_node node);

inline std::string_view text_of(pugi::xml_node node, const char* attribute) {
  return node.attribute(attribute).value();
}

}  // namespace rw::tool::paste
