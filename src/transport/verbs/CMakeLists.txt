rankwire_folder(USES rw_transport)
