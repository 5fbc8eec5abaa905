tensord_add_proto_library(tensord_proto
  MESSAGES tensord/v1/tensor.proto tensord/v1/batch.proto tensord/v1/registry.proto
  SERVICES tensord/v1/service.proto tensord/v1/names.proto tensord/v1/admin.proto
    tensord/v1/profile.proto)
install(DIRECTORY tensord DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord/proto COMPONENT sdk)
