# The command, the shared library and its headers, a CMake package and a pkg-config file. None of
# them holds the prefix, so `cmake --install --prefix` works and the installed tree can be moved.

include(CMakePackageConfigHelpers)

add_library(Chirpline::chirpline ALIAS chirpline)

install(TARGETS chirpline_command)
install(TARGETS chirpline EXPORT Chirpline)
install(DIRECTORY include/chirpline TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# The library's dependencies are all private, so the exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Chirpline)
install(EXPORT Chirpline NAMESPACE Chirpline:: FILE ChirplineConfig.cmake
        DESTINATION ${package_folder})
write_basic_package_version_file(ChirplineConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ChirplineConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH includedir_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/chirpline.pc.in chirpline.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/chirpline.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
