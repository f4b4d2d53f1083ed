pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
rankwire_folder(USES rw_util PkgConfig::utf8proc)
