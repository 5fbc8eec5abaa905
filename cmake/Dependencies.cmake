# The distribution's libraries. tools/install-packages names their packages.

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
# Debian's glslang names these without finding them, and then links them in the wrong order.
find_package(SPIRV-Tools CONFIG REQUIRED)
find_package(SPIRV-Tools-opt CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto SSL)

# Debian's Protobuf has no CMake config.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)
# conda-forge's gRPC and Abseil lay out their classes as with NDEBUG.
if(EXISTS "${gRPC_DIR}/../../../conda-meta")
  add_compile_definitions(NDEBUG)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(Sleef REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET openblas)
# Its CMake config asks for the development files of libraries that we never call.
pkg_check_modules(Prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core prometheus-cpp-pull)

# Debian's OpenBLAS leaves LAPACKE out. The archive's few wrappers call OpenBLAS, where the shared
# library would load a second LAPACK.
include(CheckLibraryExists)
check_library_exists("${OpenBLAS_LINK_LIBRARIES}" LAPACKE_dgetrf "" OPENBLAS_HAS_LAPACKE)
if(NOT OPENBLAS_HAS_LAPACKE)
  find_library(LAPACKE_LIBRARY liblapacke.a REQUIRED)
endif()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
endif()
# The loader is opened at run time.
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
