rankwire_folder(USES rw_measure rw_launch rw_tuning)
