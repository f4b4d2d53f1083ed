rankwire_folder(USES rw_monitor)
