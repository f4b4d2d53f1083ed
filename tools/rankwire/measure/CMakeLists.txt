rankwire_folder(USES rw_devices)
