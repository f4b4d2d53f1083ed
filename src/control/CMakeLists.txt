find_package(PkgConfig REQUIRED)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

rankwire_layer(control
  SOURCES admission.cpp call.cpp connection.cpp judge.cpp key.cpp launcher.cpp meeting_guest.cpp meeting_host.cpp
          monitor.cpp process_waits.cpp reception.cpp rendezvous.cpp slurm.cpp
  USES rw_base rw_munge PkgConfig::sodium)
target_compile_definitions(rw_control PUBLIC RANKWIRE_VERSION="${PROJECT_VERSION}")
