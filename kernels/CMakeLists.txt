add_library(tensord_ir STATIC
  ir/circuit.cc ir/circuit_builder.cc ir/convolution.cc ir/gaps.cc ir/gates.cc ir/kernel.cc
  ir/layout.cc)
target_include_directories(tensord_ir PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tensord_ir PUBLIC absl::flat_hash_map absl::inlined_vector absl::statusor fmt::fmt)

add_library(tensord_device STATIC
  correlation.cc decision_diagram.cc device.cc disk_cache.cc fair_queue.cc fence.cc
  lookup_tables.cc replace_file.cc thread_pool.cc)
target_link_libraries(tensord_device
  PUBLIC tensord_ir absl::flat_hash_map absl::function_ref Threads::Threads
  PRIVATE absl::strings OpenSSL::Crypto spdlog::spdlog)

add_library(tensord_cpu STATIC
  cpu/accessor.cc cpu/bands.cc cpu/bytecode.cc cpu/converted.cc cpu/device.cc cpu/fused.cc
  cpu/gemm.cc cpu/interpreter.cc cpu/matmul.cc cpu/memory.cc cpu/nonzero.cc cpu/openblas.cc
  cpu/patches.cc cpu/pooling.cc cpu/scan.cc cpu/scatter_add.cc cpu/sort.cc cpu/sorter.cc
  cpu/top_k.cc cpu/traversal.cc
  cpu/attention/program.cc cpu/attention/task.cc
  cpu/bytes/program.cc cpu/bytes/reduce.cc cpu/bytes/search.cc cpu/bytes/write.cc
  cpu/circuit/extract.cc cpu/circuit/program.cc cpu/circuit/schedule.cc cpu/circuit/task.cc
  cpu/convolution/blocking.cc cpu/convolution/box.cc cpu/convolution/convolution.cc
  cpu/convolution/correlator.cc cpu/convolution/patch.cc
  cpu/gates/program.cc cpu/gates/tile.cc cpu/gates/windows.cc
  cpu/grid/program.cc
  cpu/loops/arithmetic.cc cpu/loops/attention.cc cpu/loops/bits.cc cpu/loops/bytes.cc
  cpu/loops/dots.cc cpu/loops/extremes.cc cpu/loops/gates.cc cpu/loops/grid.cc cpu/loops/math.cc
  cpu/loops/move.cc cpu/loops/order.cc cpu/loops/pairs.cc cpu/loops/products.cc cpu/loops/sums.cc
  cpu/loops/windows.cc
  cpu/native/code.cc cpu/native/groups.cc cpu/native/term.cc
  cpu/routines/cholesky.cc cpu/routines/dft.cc cpu/routines/eigen.cc cpu/routines/fft.cc
  cpu/routines/lapack.cc cpu/routines/lu.cc cpu/routines/qr.cc cpu/routines/routine.cc
  cpu/routines/stockham.cc cpu/routines/svd.cc)
target_include_directories(tensord_cpu SYSTEM PRIVATE ${XBYAK_INCLUDE_DIR})
target_link_libraries(tensord_cpu
  PUBLIC tensord_device
  PRIVATE hwy::hwy hwy::hwy_contrib PkgConfig::Sleef ${LAPACKE_LIBRARY} PkgConfig::OpenBLAS
          ${CMAKE_DL_LIBS})
# Buffers are moved as integers of the right width and computed on as their own type. We read
# neither errno nor the floating-point flags, and keeping them right would stop vectorisation.
target_compile_options(tensord_cpu PRIVATE -fno-strict-aliasing -fno-math-errno -fno-trapping-math)
if(TENSORD_SANITIZE)
  target_compile_options(tensord_cpu PRIVATE -O1)
else()
  target_compile_options(tensord_cpu PRIVATE -O3)
endif()
# AVX-512, AVX2 or NEON, and a portable fallback. Each further target adds a third to the build.
target_compile_definitions(tensord_cpu PRIVATE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3|HWY_AVX2|HWY_NEON|HWY_EMU128|HWY_SCALAR)")
add_subdirectory(emit)

add_library(tensord_vulkan STATIC
  vulkan/compiler.cc vulkan/context.cc vulkan/device.cc vulkan/hazards.cc vulkan/heap.cc
  vulkan/loader.cc vulkan/recording.cc vulkan/spirv.cc vulkan/stream.cc vulkan/subnormals.cc
  vulkan/survey.cc vulkan/timeline.cc)
target_include_directories(tensord_vulkan SYSTEM PUBLIC ${VULKAN_INCLUDE_DIR})
target_link_libraries(tensord_vulkan
  PUBLIC tensord_device tensord_emit absl::btree
  PRIVATE glslang::SPIRV glslang::glslang glslang::glslang-default-resource-limits
          spdlog::spdlog ${CMAKE_DL_LIBS})
# glslang has no type information for UBSan to check.
target_compile_options(tensord_vulkan PRIVATE -fno-sanitize=vptr)

if(TENSORD_HAS_CUDA)
  add_library(tensord_cuda STATIC
    cuda/compiler.cc cuda/context.cc cuda/copier.cc cuda/custom.cc cuda/device.cc cuda/driver.cc
    cuda/gemm.cc cuda/memory.cc cuda/product.cc cuda/replay.cc cuda/staging.cc cuda/stream.cc
    cuda/watcher.cc)
  target_compile_definitions(tensord_cuda INTERFACE TENSORD_HAS_CUDA)
  target_link_libraries(tensord_cuda
    PUBLIC tensord_device
    PRIVATE tensord_emit tensord_cuda_headers absl::cleanup absl::flat_hash_set spdlog::spdlog
            ${CMAKE_DL_LIBS})
endif()
