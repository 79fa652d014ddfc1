# The code is compiled once, into chirpline_objects; each layer adds its sources to it. The shared
# library exports only the public API. The command, the tests and the modules link the archive.

add_library(chirpline_objects OBJECT)
target_include_directories(chirpline_objects PUBLIC
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(chirpline_objects PUBLIC chirpline_dependencies)

add_library(chirpline_internal STATIC)
target_link_libraries(chirpline_internal PUBLIC chirpline_objects)

add_library(chirpline SHARED)
target_link_libraries(chirpline PRIVATE chirpline_objects)
target_include_directories(chirpline INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(chirpline PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

# chirpline_add_module(NAME SOURCE...) makes the target chirpline_NAME, which chl_module_symbol
# loads. A module has its own copy of whatever it uses from the archive.
function(chirpline_add_module name)
  add_library(chirpline_${name} MODULE ${ARGN})
  target_link_libraries(chirpline_${name} PRIVATE chirpline_internal)
  target_link_options(chirpline_${name} PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
  set_target_properties(chirpline_${name} PROPERTIES PREFIX "" OUTPUT_NAME chirpline-${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules
                        INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS chirpline_${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/chirpline)
endfunction()

# chirpline_add_simd(SOURCE) compiles a file once for each instruction set; see device/simd.h.
set(simd_sets plain)
set(simd_flags_avx2 -mavx2 -mfma)
set(simd_flags_avx512 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND simd_sets avx2 avx512)
endif()
function(chirpline_add_simd source)
  get_filename_component(stem ${source} NAME_WE)
  foreach(simd ${simd_sets})
    set(target ${stem}_${simd})
    add_library(${target} OBJECT ${source})
    target_include_directories(${target} PRIVATE
                               ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(${target} PRIVATE PkgConfig::jansson)
    target_compile_definitions(${target} PRIVATE CHL_SIMD=${simd})
    target_compile_options(${target} PRIVATE -fopenmp-simd -ffp-contract=fast -fno-trapping-math
                           ${simd_flags_${simd}})
    target_sources(chirpline PRIVATE $<TARGET_OBJECTS:${target}>)
    target_sources(chirpline_internal PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
endfunction()
