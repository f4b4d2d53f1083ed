rankwire_folder(USES rw_checks)
