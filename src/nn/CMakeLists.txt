file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "_simd\\.c$")
target_sources(chirpline_objects PRIVATE ${sources})

file(GLOB simd_sources CONFIGURE_DEPENDS *_simd.c)
foreach(source ${simd_sources})
  chirpline_add_simd(${source})
endforeach()

# Each folder is a module. cmake/Cuda.cmake builds cudnn/.
file(GLOB modules CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(module ${modules})
  get_filename_component(folder ${module} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
