#include "topology/system/cpu.hpp"

#include <hwloc.h>

#include <memory>

#include "util/text.hpp"

namespace rw::topology::system {
namespace {

std::string cpu_list(hwloc_const_cpuset_t set) {
  std::string list(hwloc_bitmap_list_snprintf(nullptr, 0, set), '\0');
  hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, set);
  return list;
}

/// hwloc puts the model on the package, or on the machine where it knows of no packages.
std::string model_name(hwloc_topology_t topology) {
  for (hwloc_obj_t at = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); at != nullptr; at = at->parent) {
    if (const char* model = hwloc_obj_get_info_by_name(at, "CPUModel")) return std::string(trim(model));
  }
  return {};
}

}  // namespace

std::optional<CpuFacts> read_cpu(const SystemRoot& root) {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return std::nullopt;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, hwloc_topology_destroy);
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (!root.is_live() && hwloc_topology_set_xml(topology, root.locate("/hwloc.xml").c_str()) != 0) return std::nullopt;
  if (hwloc_topology_load(topology) != 0) return std::nullopt;

  CpuFacts cpu;
  cpu.model = model_name(topology);
  cpu.sockets = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PACKAGE);
  cpu.cores = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE);
  cpu.threads = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU);
  for (hwloc_obj_t node = hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, 0); node != nullptr;
       node = node->next_cousin) {
    cpu.numa_nodes.push_back(
        {static_cast<int>(node->os_index), cpu_list(node->cpuset), node->attr->numanode.local_memory});
  }
  return cpu;
}

}  // namespace rw::topology::system
