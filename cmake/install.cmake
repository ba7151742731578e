# `cmake --install` and the .deb. The component `runtime` is the programs and the proto files;
# `development` is the core as a CMake package.
include(CMakePackageConfigHelpers)

install(TARGETS shardplan shardplan-server COMPONENT runtime)
install(DIRECTORY proto DESTINATION ${CMAKE_INSTALL_DATADIR}/shardplan COMPONENT runtime)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/shardplan)
install(TARGETS ${core_rooms} EXPORT shardplan-targets COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardplan)
install(DIRECTORY base device_matrix planner DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/shardplan
  COMPONENT development FILES_MATCHING PATTERN *.h)
install(EXPORT shardplan-targets NAMESPACE shardplan:: DESTINATION ${package_dir}
  COMPONENT development)

set(config ${PROJECT_BINARY_DIR}/package/shardplan-config)
configure_package_config_file(cmake/shardplan-config.cmake.in ${config}.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_DATADIR)
write_basic_package_version_file(${config}-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${config}.cmake ${config}-version.cmake DESTINATION ${package_dir}
  COMPONENT development)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} shardplan runtime /)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_CONTACT shardplan CACHE STRING "The Maintainer field of the .deb")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The gRPC server, its command line and the API's proto files.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
include(CPack)
