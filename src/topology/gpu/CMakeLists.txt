rankwire_layer(gpu_facts SOURCES gpu_facts.cpp nvml_health.cpp nvml_reader.cpp nvml_survey.cpp
               USES rw_nvml Threads::Threads)
