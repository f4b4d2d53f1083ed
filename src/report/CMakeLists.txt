find_package(nlohmann_json 3.9 REQUIRED)

rankwire_layer(report
  SOURCES bench_table.cpp files.cpp info_report.cpp json_baseline.cpp json_report.cpp parts.cpp perf_report.cpp plan_report.cpp
          node_lists.cpp node_report.cpp printable.cpp render.cpp topo_json.cpp topo_report.cpp verdict_report.cpp
  USES rw_diagnose rw_schedule nlohmann_json::nlohmann_json)
