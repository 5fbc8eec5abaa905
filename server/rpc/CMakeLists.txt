tensord_add_proto_library(tensord_standard_proto
  MESSAGES standard/health.proto standard/reflection.proto)

add_library(tensord_rpc STATIC
  admin_service.cc backend.cc batch_stream.cc catalog.cc decode.cc download.cc encode.cc gate.cc
  grpc_log.cc intake.cc metrics.cc name_service.cc outbox.cc profile_service.cc program_codec.cc
  reflection.cc reply.cc ring.cc rings.cc server.cc service.cc statistics.cc tls.cc trace_events.cc
  upload.cc)
target_compile_definitions(tensord_rpc PUBLIC TENSORD_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensord_rpc
  PUBLIC tensord_names tensord_runtime
  PRIVATE tensord_proto tensord_standard_proto PkgConfig::Prometheus OpenSSL::Crypto
    absl::synchronization spdlog::spdlog $<TARGET_NAME_IF_EXISTS:absl::log_initialize>
    $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)
