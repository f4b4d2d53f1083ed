rankwire_folder(USES rw_launch)
