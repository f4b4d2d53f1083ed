rankwire_folder(USES rw_plan rw_monitor)
