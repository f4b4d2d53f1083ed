rankwire_folder(USES rw_model)
