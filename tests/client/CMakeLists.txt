add_library(tensord_test_daemon STATIC daemon.cc)
target_include_directories(tensord_test_daemon PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(tensord_test_daemon
  PRIVATE TENSORD_BUILD_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
          TENSORD_BUILD_CACHE_DIR="${CMAKE_CURRENT_BINARY_DIR}/cache")
target_link_libraries(tensord_test_daemon PUBLIC tensord::client)

add_executable(client_test
  config_test.cc connection_test.cc device_test.cc every_op_test.cc files_test.cc grid_test.cc
  logic_test.cc main.cc names_test.cc ops_test.cc profile_test.cc program_test.cc session_test.cc
  stream_test.cc training_test.cc type_rules_test.cc unknown_sides_test.cc)
# Optimising the test macros would double the time to compile them.
target_compile_options(client_test PRIVATE -O0)
target_link_libraries(client_test
  PRIVATE tensord_test_daemon tensord_proto GTest::gmock ZLIB::ZLIB nlohmann_json::nlohmann_json)
add_dependencies(client_test tensord)
add_test(NAME client_test COMMAND client_test)
set_tests_properties(client_test PROPERTIES TIMEOUT 600)

# For tests/python/sharing/test_resuming.py.
add_executable(counter_client counter.cc)
target_compile_options(counter_client PRIVATE -O0)
target_link_libraries(counter_client PRIVATE tensord::client)
