# Most of a file's compile time goes into the libraries' headers. So each of these targets is
# compiled as one file. Two of their sources that define one name in anonymous namespaces then
# clash: rename one, or take the target off this list.

foreach(target
    tensord_ir tensord_device tensord_emit tensord_cuda tensord_vulkan tensord_graph
    tensord_oracle tensord_plan tensord_proto
    tensord_runtime tensord_names tensord_rpc tensord_app tensord_client tensord_cli client_test
    server_test fuzz fake_driver fake_cuda_test)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES
      UNITY_BUILD ON
      UNITY_BUILD_BATCH_SIZE 0
      UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
    # g++ takes an included source for a header.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endforeach()

# These reuse many names, and share their headers instead.
target_precompile_headers(tensord_ops PRIVATE ${PROJECT_SOURCE_DIR}/server/ops/formula.h)
target_precompile_headers(tensord_cpu PRIVATE ${PROJECT_SOURCE_DIR}/kernels/device.h <algorithm> <cmath>)
