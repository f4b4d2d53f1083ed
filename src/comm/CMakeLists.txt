rankwire_folder(USES rw_init)
