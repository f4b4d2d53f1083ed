pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
rankwire_folder(DEFINES RANKWIRE_VERSION="${PROJECT_VERSION}" USES rw_vendor PkgConfig::sodium)
