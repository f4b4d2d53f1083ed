rankwire_folder(USES rw_net rw_gpus)
