rankwire_folder(USES rw_bootstrap rw_model rw_files)
