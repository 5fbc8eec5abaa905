# The generated GPU kernels: their recipes, what the real NVRTC makes of them, and their results.

add_library(kernel_jobs STATIC job.cc jobs.cc)
target_link_libraries(kernel_jobs PUBLIC tensord_emit GTest::gtest_main)
# Optimising the test macros would double the time to compile them.
target_compile_options(kernel_jobs PUBLIC -O0)

add_executable(differential_test
  differential.cc differential_test.cc gates_test.cc order_test.cc run.cc vulkan_test.cc)
target_link_libraries(differential_test PRIVATE
  kernel_jobs tensord_cpu tensord_vulkan spdlog::spdlog $<TARGET_NAME_IF_EXISTS:tensord_cuda>)

# As a discrete GPU, whose threads take more at a time than a software driver's.
add_dependencies(differential_test vulkan_layer)
add_test(NAME differential_test_on_vulkan COMMAND differential_test)
set_tests_properties(differential_test_on_vulkan PROPERTIES TIMEOUT 900
  ENVIRONMENT "${TENSORD_LAVAPIPE_ENVIRONMENT};DISGUISE=discrete;BACK_END=vulkan")

if(TENSORD_HAS_CUDA)
  add_executable(emit_test nvrtc_test.cc recipe_test.cc)
  target_link_libraries(emit_test PRIVATE kernel_jobs CUDA::nvrtc absl::strings)
  add_test(NAME emit_test COMMAND emit_test)

  add_dependencies(differential_test fake_cuda)
  add_test(NAME differential_test COMMAND differential_test --gtest_filter=-Vulkan*)
  # A few bytes are used at each end of buffers of over 4 GiB.
  set_tests_properties(differential_test PROPERTIES TIMEOUT 600
    ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fake-cuda;FAKE_CUDA_MEMORY=17179869184")
endif()
