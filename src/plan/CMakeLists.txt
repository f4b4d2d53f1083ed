rankwire_folder(USES rw_net)
