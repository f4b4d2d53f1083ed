rankwire_folder(USES rw_api rw_paste rw_checks rw_report rw_launch)
