pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.1)
rankwire_folder(USES rw_util PkgConfig::hwloc)
set_source_files_properties(cpu.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # so that only its users link hwloc
