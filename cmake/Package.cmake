# What an operator needs beside the programs, and the .deb that `make deb` builds of it all.

install(FILES deploy/systemd/tensord.service DESTINATION lib/systemd/system COMPONENT daemon)
install(DIRECTORY deploy/grafana deploy/haproxy deploy/prometheus
  DESTINATION ${CMAKE_INSTALL_DATADIR}/tensord COMPONENT daemon)
install(DIRECTORY docs/ TYPE DOC COMPONENT docs)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The tensord developers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libvulkan1)
# What a program needs to link the SDK.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc, libfmt-dev, libtomlplusplus-dev, libssl-dev")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA deploy/debian/*)
include(CPack)
