# Below the RPC layer: what a client cannot reach or cannot steer.
add_executable(server_test
  buffer_pool_test.cc cpu_device_test.cc disk_cache_test.cc fair_queue_test.cc gemm_test.cc
  grid_loops_test.cc host_test.cc layout_test.cc loops_test.cc oracle_test.cc random_program.cc
  rota_test.cc runtime_test.cc thread_pool_test.cc)
# Optimising the test macros would double the time to compile them.
target_compile_options(server_test PRIVATE -O0)
target_link_libraries(server_test
  PRIVATE tensord_app tensord_cpu hwy::hwy rapidcheck GTest::gtest_main)
add_test(NAME server_test COMMAND server_test)
set_tests_properties(server_test PROPERTIES TIMEOUT 600 ENVIRONMENT "RC_PARAMS=seed=1 max_success=2000")
