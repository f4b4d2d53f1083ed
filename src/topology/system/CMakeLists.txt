pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
rankwire_folder(APART cpu.cpp USES rw_util PkgConfig::hwloc)  # the library does without hwloc
