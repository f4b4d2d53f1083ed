pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
rankwire_folder(USES rw_vendor PkgConfig::sodium)
target_compile_definitions(rw_bootstrap PUBLIC RANKWIRE_VERSION="${PROJECT_VERSION}")
