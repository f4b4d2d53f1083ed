rankwire_layer(topology SOURCES limits.cpp network.cpp pci_gpus.cpp system_root.cpp USES rw_base)
rankwire_layer(live_network SOURCES live_network.cpp USES rw_topology rw_verbs)

# A target of its own, so that what needs only the facts above does not link hwloc.
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
rankwire_layer(topology_host
  SOURCES addressing.cpp amd_health.cpp cpu.cpp host.cpp host_machine.cpp kernel_log.cpp kfd.cpp machine.cpp
          pair_transport.cpp pci_tree.cpp rdma_details.cpp software.cpp verbs_trial.cpp visible_gpus.cpp
  USES rw_topology rw_gpu_facts rw_verbs PkgConfig::hwloc)
