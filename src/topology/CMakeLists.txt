rankwire_folder(APART host.cpp USES rw_net rw_gpus)
