rankwire_layer(comm
  SOURCES communicator.cpp connector.cpp hop_setup.cpp lazy_link.cpp lines.cpp own_facts.cpp rail_trial.cpp
          route_watch.cpp startup.cpp survivors.cpp switchboard.cpp task_builder.cpp
  USES rw_execute rw_live_network)
add_subdirectory(gpu)

add_library(rw_api OBJECT api_calls.cpp api_comm.cpp api_inspect.cpp api_peer.cpp)
target_link_libraries(rw_api PUBLIC rw_gpu_comm)

add_library(rankwire SHARED)
add_library(rankwire::rankwire ALIAS rankwire)
target_link_libraries(rankwire PRIVATE rw_api)
target_include_directories(rankwire PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(rankwire PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rankwire PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
