# The driving example's stages. They are installed beside the modules, where `libraries: [drive]`
# finds them.
include(GNUInstallDirs)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(drive MODULE ${sources})
target_link_libraries(drive PRIVATE m)
target_include_directories(drive PRIVATE
                           $<TARGET_PROPERTY:Chirpline::chirpline,INTERFACE_INCLUDE_DIRECTORIES>)
# Nothing here reads floating-point flags, and without them loops that compare can be vectorised.
target_compile_options(drive PRIVATE -fno-math-errno -fno-trapping-math)
set_target_properties(drive PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
install(TARGETS drive LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/chirpline)
