# The C++ contenders. `python -m bench` starts them; `--target benchmarks` builds what it needs.

tensord_add_proto_library(bench_proto SERVICES bare.proto)

add_library(bench_worker STATIC native/worker.cc)
target_include_directories(bench_worker PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_worker PUBLIC tensord::client fmt::fmt)

add_executable(bench_sdk native/bytes.cc native/sdk.cc)
target_link_libraries(bench_sdk PRIVATE bench_worker)

add_executable(bench_gpu native/gpu.cc)
target_link_libraries(bench_gpu PRIVATE bench_worker)

add_executable(bench_grpc_client native/grpc_client.cc)
target_link_libraries(bench_grpc_client PRIVATE bench_worker bench_proto)

add_executable(bench_grpc_server native/grpc_server.cc)
target_link_libraries(bench_grpc_server PRIVATE bench_proto)

# A limit is measured with all that the machine has.
add_executable(bench_memory native/memory.cc)
target_compile_options(bench_memory PRIVATE -O3 -march=native)
# Without the second, Highway 1.0 does not compile for recent x86 CPUs.
target_compile_definitions(bench_memory PRIVATE HWY_COMPILE_ONLY_STATIC HWY_WANT_AVX3_DL)
find_package(OpenMP REQUIRED COMPONENTS CXX)
target_link_libraries(bench_memory PRIVATE bench_worker hwy::hwy OpenMP::OpenMP_CXX)

add_executable(bench_life native/life.cc)
target_compile_options(bench_life PRIVATE -O3 -march=native)
target_link_libraries(bench_life PRIVATE bench_worker)

add_executable(bench_oracle native/oracle.cc)
target_link_libraries(bench_oracle PRIVATE tensord_runtime fmt::fmt)

add_custom_target(benchmarks)
add_dependencies(benchmarks tensord bench_sdk bench_gpu bench_grpc_client bench_grpc_server
                 bench_memory bench_life bench_oracle)
