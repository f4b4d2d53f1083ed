rankwire_folder(USES rw_host rw_connections)
