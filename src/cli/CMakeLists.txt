find_package(CLI11 2.1 REQUIRED)

rankwire_layer(cli
  SOURCES arguments.cpp bench.cpp bench_flags.cpp local_job.cpp lookout.cpp plan.cpp preflight.cpp preflight_rank.cpp
          rank_process.cpp role.cpp roster.cpp run.cpp smoke.cpp smoke_launch.cpp topo.cpp
  USES rw_smoke_report rw_smoke_screen rw_report rw_diagnose_measure rw_control rw_topology_files rw_live_network
       CLI11::CLI11)
target_compile_options(rw_cli PRIVATE -O1)  # runs once, and is slow to optimise

add_executable(rankwire_program main.cpp)
target_link_libraries(rankwire_program PRIVATE rw_cli)

file(RELATIVE_PATH library_from_program ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(rankwire_program PROPERTIES OUTPUT_NAME rankwire INSTALL_RPATH "$ORIGIN/${library_from_program}")
install(TARGETS rankwire_program)
