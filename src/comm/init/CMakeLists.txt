rankwire_folder(USES rw_host rw_observer rw_connections)
