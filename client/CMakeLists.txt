include(CMakePackageConfigHelpers)

add_library(tensord_client STATIC
  cpp/activity.cc cpp/array.cc cpp/batch.cc cpp/batch_run.cc cpp/byte_rules.cc cpp/checkpoint.cc
  cpp/chunks.cc cpp/config.cc cpp/connection.cc cpp/core.cc cpp/credentials.cc cpp/daemon.cc
  cpp/devices.cc cpp/endpoint.cc cpp/fate.cc cpp/formatting.cc cpp/link.cc cpp/loops.cc
  cpp/lost_work.cc cpp/names.cc cpp/nn.cc cpp/optim.cc cpp/outage.cc cpp/pipeline.cc cpp/profile.cc
  cpp/program_store.cc cpp/raw_call.cc cpp/readback.cc cpp/recorder.cc cpp/ring.cc cpp/session.cc
  cpp/shape_rules.cc cpp/statistics.cc cpp/stream.cc cpp/tensor.cc cpp/trace.cc cpp/transfers.cc
  cpp/transforms.cc cpp/tree.cc cpp/type_oracle.cc cpp/type_rules.cc cpp/types.cc cpp/value.cc
  cpp/wire.cc cpp/worker.cc
  cpp/files/json.cc cpp/files/npy.cc cpp/files/safetensors.cc cpp/files/staged_file.cc
  cpp/files/tensor_file.cc
  cpp/grid/conversions.cc cpp/grid/home.cc cpp/grid/items.cc cpp/grid/json.cc cpp/grid/layout.cc
  cpp/grid/scoring.cc cpp/grid/signature.cc cpp/grid/tasks.cc
  cpp/logic/automaton.cc cpp/logic/builders.cc cpp/logic/circuit.cc cpp/logic/rules.cc)
add_library(tensord::client ALIAS tensord_client)
target_compile_features(tensord_client PUBLIC cxx_std_20)
target_include_directories(tensord_client
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/cpp/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tensord_client
  PRIVATE tensord_proto fmt::fmt Threads::Threads tomlplusplus::tomlplusplus ZLIB::ZLIB
          OpenSSL::Crypto $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_library(tensord_cli STATIC
  cli/activity.cc cli/bindings.cc cli/certificates.cc cli/init.cc cli/inspect.cc cli/names.cc
  cli/results.cc cli/run.cc cli/script.cc cli/secrets.cc cli/signals.cc cli/terminal.cc
  cli/token.cc)
target_include_directories(tensord_cli PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tensord_cli
  PUBLIC tensord::client fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE OpenSSL::Crypto)

add_executable(tensorctl cli/main.cc)
target_compile_definitions(tensorctl PRIVATE TENSORD_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensorctl PRIVATE tensord_cli CLI11::CLI11)
install(TARGETS tensorctl COMPONENT daemon)

# `cmake --install build --component sdk` installs what find_package(tensord) needs.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensord)
set_target_properties(tensord_client PROPERTIES EXPORT_NAME client)
set_target_properties(tensord_proto PROPERTIES EXPORT_NAME proto)
configure_package_config_file(cpp/tensordConfig.cmake.in tensordConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(tensordConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS tensord_client tensord_proto EXPORT tensordTargets COMPONENT sdk)
install(EXPORT tensordTargets NAMESPACE tensord:: DESTINATION ${package_dir} COMPONENT sdk)
install(DIRECTORY cpp/include/ TYPE INCLUDE COMPONENT sdk)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensordConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/tensordConfigVersion.cmake
  DESTINATION ${package_dir} COMPONENT sdk)
