#include "rankwire/model/host_names.hpp"

namespace rw::tool {

std::vector<std::string> HostNames::fitting(const std::string& name) const {
  if (names_.contains(name)) return {name};
  std::vector<std::string> found(names_.lower_bound(name + '.'), names_.lower_bound(name + static_cast<char>('.' + 1)));
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    if (names_.contains(name.substr(0, dot))) found.push_back(name.substr(0, dot));
  }
  return found;
}

std::vector<std::string> respell(const std::vector<std::string>& names, const std::vector<std::string>& known) {
  const HostNames ours(names);
  const HostNames theirs(known);
  std::vector<std::string> spelled = names;
  for (std::string& name : spelled) {
    const std::vector<std::string> fits = theirs.fitting(name);
    if (fits.size() == 1 && ours.fitting(fits.front()) == std::vector{name}) name = fits.front();
  }
  return spelled;
}

}  // namespace rw::tool
