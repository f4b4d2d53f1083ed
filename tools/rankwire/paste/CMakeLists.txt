find_package(pugixml REQUIRED)
rankwire_folder(USES rw_snapshot pugixml::pugixml)
