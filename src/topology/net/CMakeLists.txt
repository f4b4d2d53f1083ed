rankwire_folder(USES rw_vendor rw_system)
