rankwire_layer(topology SOURCES limits.cpp network.cpp pci_gpus.cpp system_root.cpp USES rw_base)
rankwire_layer(live_network SOURCES live_network.cpp USES rw_topology rw_verbs)

# A target of its own, so that what needs only the facts above does not link hwloc.
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
rankwire_layer(topology_host
  SOURCES addressing.cpp amd_health.cpp cpu.cpp gid_table.cpp host.cpp host_machine.cpp kernel_log.cpp kfd.cpp
          machine.cpp pair_transport.cpp pci_tree.cpp rdma_details.cpp software.cpp verbs_trial.cpp visible_gpus.cpp
  USES rw_topology rw_gpu_facts rw_verbs PkgConfig::hwloc)

# Only the program reads files. A cross build makes only the library, and needs neither parser.
if(NOT CMAKE_CROSSCOMPILING)
  find_package(pugixml REQUIRED)
  find_package(nlohmann_json 3.9 REQUIRED)
  pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
  set(parsers pugixml::pugixml nlohmann_json::nlohmann_json PkgConfig::sodium)
endif()
rankwire_layer(topology_files
  SOURCES paste/device_tree.cpp paste/glued_words.cpp paste/hwloc_xml.cpp paste/matrix.cpp paste/matrix_finder.cpp
          paste/merger.cpp paste/nccl_xml.cpp paste/paste.cpp paste/port_tables.cpp paste/text.cpp paste/xml.cpp
          snapshot/compare.cpp snapshot/live.cpp snapshot/redact.cpp snapshot/snapshot.cpp
  USES rw_topology_host ${parsers})
target_compile_options(rw_topology_files PRIVATE -O1)  # slow to optimise
