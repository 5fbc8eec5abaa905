cmake_minimum_required(VERSION 3.22)
project(tensord VERSION 0.1.0 LANGUAGES C CXX)

option(TENSORD_TESTS "Build the tests" ON)
option(TENSORD_BENCHMARKS "Build the benchmarks" ON)
option(TENSORD_WERROR "Treat warnings as errors" OFF)
set(TENSORD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Protobuf.cmake)

add_subdirectory(proto)
add_subdirectory(kernels)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(examples)

if(TENSORD_BENCHMARKS)
  add_subdirectory(bench)
endif()

if(TENSORD_TESTS)
  enable_testing()
  find_package(GTest CONFIG REQUIRED)
  find_package(rapidcheck CONFIG REQUIRED)
  add_subdirectory(tests/client)
  add_subdirectory(tests/server)
endif()

message(STATUS "tensord back ends: cpu. Left out: CUDA and Vulkan, which this version does not have")
