add_executable(against against.cpp)
target_link_libraries(against PRIVATE rw_vendor)
