# For a host with no root or no apt. docs/deploying.md has the commands.
name: tensord
channels: [conda-forge]
dependencies:
  - cxx-compiler
  - c-compiler
  - cmake
  - ninja
  - pkg-config
  - libgrpc>=1.70
  - libprotobuf
  - libabseil
  - openssl
  - zlib
  - fmt
  - spdlog>=1.15
  - cli11
  - tomlplusplus
  - nlohmann_json
  - prometheus-cpp
  - libhwy
  - sleef
  - openblas
  - xbyak
  - libvulkan-headers
  - glslang
  - spirv-tools
  - spirv-headers
