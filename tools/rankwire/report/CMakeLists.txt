find_path(CAIRO_INCLUDE_DIR cairo-pdf.h PATH_SUFFIXES cairo REQUIRED)  # the library is loaded at run time
rankwire_folder(INCLUDES ${CAIRO_INCLUDE_DIR} USES rw_bootstrap rw_algorithms rw_model rw_files nlohmann_json::nlohmann_json)
