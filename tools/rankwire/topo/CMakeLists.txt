rankwire_folder(USES rw_api rw_checks rw_report rw_launch)
