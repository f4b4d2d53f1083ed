rankwire_folder(USES rankwire rw_checks rw_report rw_launch)
