rankwire_folder(USES rw_verbs)
