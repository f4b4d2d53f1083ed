rankwire_folder(USES rw_util)
