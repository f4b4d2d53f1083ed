rankwire_folder(USES rw_topology)
