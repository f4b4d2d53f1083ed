rankwire_layer(smoke
  SOURCES children.cpp cluster_verdict.cpp kernel_events.cpp node_verdict.cpp result.cpp roll_call.cpp trial_checks.cpp
  USES rw_diagnose)
rankwire_layer(smoke_screen SOURCES gpu_trials.cpp screen.cpp USES rw_smoke rw_diagnose_measure)
