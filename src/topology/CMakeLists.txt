rankwire_folder(USES rw_net rw_gpus)
set_source_files_properties(host.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)  # so that only its users link hwloc
