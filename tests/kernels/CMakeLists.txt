# The generated GPU kernels: their recipes, what the real NVRTC makes of them, and their results.

add_library(kernel_jobs STATIC job.cc jobs.cc)
target_link_libraries(kernel_jobs PUBLIC tensord_emit GTest::gtest_main)
# Optimising the test macros would double the time to compile them.
target_compile_options(kernel_jobs PUBLIC -O0)

add_executable(emit_test nvrtc_test.cc recipe_test.cc)
target_link_libraries(emit_test PRIVATE kernel_jobs CUDA::nvrtc absl::strings)
add_test(NAME emit_test COMMAND emit_test)

add_executable(differential_test differential.cc differential_test.cc gates_test.cc
  order_test.cc run.cc)
target_link_libraries(differential_test PRIVATE kernel_jobs tensord_cpu tensord_cuda)
add_dependencies(differential_test fake_cuda)
add_test(NAME differential_test COMMAND differential_test)
# A few bytes are used at each end of buffers of over 4 GiB.
set_tests_properties(differential_test PROPERTIES TIMEOUT 600
  ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake-cuda;FAKE_CUDA_MEMORY=17179869184")
