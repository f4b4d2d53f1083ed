find_package(nlohmann_json 3.9 REQUIRED)

rankwire_layer(report
  SOURCES bench_table.cpp diff_report.cpp files.cpp host_rows.cpp info_report.cpp info_tables.cpp json_baseline.cpp
          json_report.cpp name_claim.cpp node_report.cpp parts.cpp perf_report.cpp plan_report.cpp printable.cpp render.cpp
          topo_answers.cpp topo_json.cpp topo_report.cpp verdict_report.cpp whole_file.cpp
          # The pictures, and the formats that hold them.
          cable_drawing.cpp cairo_render.cpp cases.cpp charts.cpp drawing.cpp health.cpp heat_map.cpp html_report.cpp
          machine_drawing.cpp pages.cpp svg.cpp test_charts.cpp
  USES rw_diagnose rw_schedule rw_cairo nlohmann_json::nlohmann_json)

rankwire_layer(smoke_report SOURCES node_lists.cpp smoke_files.cpp smoke_json.cpp smoke_report.cpp
  USES rw_report rw_smoke rw_control rw_topology_files)

# Reports are written once, so quick compiling counts for more than quick code.
target_compile_options(rw_report PRIVATE -O1)
target_compile_options(rw_smoke_report PRIVATE -O1)
