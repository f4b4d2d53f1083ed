find_package(nlohmann_json 3.9 REQUIRED)

rankwire_layer(report
  SOURCES bench_table.cpp files.cpp host_rows.cpp info_report.cpp info_tables.cpp json_baseline.cpp json_report.cpp
          node_lists.cpp node_report.cpp parts.cpp perf_report.cpp plan_report.cpp printable.cpp render.cpp
          diff_report.cpp topo_answers.cpp topo_json.cpp topo_report.cpp verdict_report.cpp
  USES rw_diagnose rw_schedule nlohmann_json::nlohmann_json)

# The pictures, and the formats that hold them. They run once, so quick compiling counts for more than quick code.
set(pictures cable_drawing.cpp cairo_render.cpp cases.cpp charts.cpp drawing.cpp health.cpp heat_map.cpp html_report.cpp
             machine_drawing.cpp pages.cpp svg.cpp test_charts.cpp)
target_sources(rw_report PRIVATE ${pictures})
target_link_libraries(rw_report PRIVATE rw_cairo)
set_source_files_properties(${pictures} PROPERTIES COMPILE_OPTIONS -O1)

rankwire_layer(smoke_report SOURCES smoke_files.cpp smoke_json.cpp smoke_report.cpp USES rw_report rw_smoke rw_control)
