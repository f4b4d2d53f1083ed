rankwire_folder(USES rw_devices)
target_compile_options(rw_measure PRIVATE $<$<CONFIG:Release>:-O3>)  # it makes and checks test data
