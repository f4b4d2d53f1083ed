rankwire_folder(USES rw_plan_command)
