pkg_check_modules(openblas QUIET IMPORTED_TARGET openblas)
if(NOT openblas_FOUND)
  message(STATUS "Networks on the CPU are left out: install libopenblas-dev to build them")
  return()
endif()

chirpline_add_module(blas openblas.c)
target_include_directories(chirpline_blas SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})

# With the archive, the module has a copy of OpenBLAS to itself; see private_copy.c.
find_library(CHIRPLINE_OPENBLAS_ARCHIVE libopenblas.a HINTS ${openblas_LIBRARY_DIRS})
if(CHIRPLINE_OPENBLAS_ARCHIVE)
  target_sources(chirpline_blas PRIVATE private_copy.c)
  target_compile_definitions(chirpline_blas PRIVATE CHL_BLAS_PRIVATE)
  target_link_libraries(chirpline_blas PRIVATE ${CHIRPLINE_OPENBLAS_ARCHIVE})
  target_link_options(chirpline_blas PRIVATE LINKER:--wrap=getenv,--wrap=malloc,--wrap=free
                      LINKER:--wrap=blas_memory_alloc,--wrap=blas_memory_free)
else()
  message(STATUS "There is no libopenblas.a, so networks set the shared OpenBLAS to one thread")
  target_link_libraries(chirpline_blas PRIVATE PkgConfig::openblas)
endif()
