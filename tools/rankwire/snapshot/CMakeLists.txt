pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
rankwire_folder(USES rw_topology rw_files nlohmann_json::nlohmann_json PkgConfig::sodium)
