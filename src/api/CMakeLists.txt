rankwire_folder(USES rw_device)

add_library(rankwire SHARED $<TARGET_OBJECTS:rw_api>)
add_library(rankwire::rankwire ALIAS rankwire)
target_link_libraries(rankwire PRIVATE rw_device)
target_include_directories(rankwire PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(rankwire PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rankwire PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
