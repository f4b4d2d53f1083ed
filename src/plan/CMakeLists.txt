rankwire_folder(USES rw_topology rw_algorithms)
