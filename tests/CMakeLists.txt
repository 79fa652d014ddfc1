# Energy sensors with known power, for the unit tests and those of the command.
add_library(mock_nvml MODULE mock/nvml.c)
target_link_libraries(mock_nvml PRIVATE m)
set_target_properties(mock_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)

# A stage that plays lists of scatterers from a file.
add_library(mock_scatterers MODULE mock/scatterers.c)
target_include_directories(mock_scatterers PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(mock_scatterers PROPERTIES PREFIX "" OUTPUT_NAME scatterers
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)

# A stage that drives the example's world by a script.
add_library(mock_driver MODULE mock/driver.c)
target_include_directories(mock_driver PRIVATE ${PROJECT_SOURCE_DIR}/include)
set_target_properties(mock_driver PROPERTIES PREFIX "" OUTPUT_NAME driver
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)

# A program that is its own CUDA driver, for the CUPTI module to attach itself to.
if(TARGET chirpline_cupti)
  add_executable(mock_cuda_program mock/cuda_program.c)
  target_include_directories(mock_cuda_program SYSTEM PRIVATE
                             $<TARGET_PROPERTY:chirpline_cupti,INCLUDE_DIRECTORIES>)
  target_link_libraries(mock_cuda_program PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(mock_cuda_program PRIVATE LINKER:-soname,libcuda.so.1)
  set_target_properties(mock_cuda_program PROPERTIES ENABLE_EXPORTS ON C_VISIBILITY_PRESET default
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
endif()

pkg_check_modules(cmocka QUIET IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  message(WARNING "The unit tests are left out: install libcmocka-dev to build them")
  return()
endif()

# Each unit/test_*.c is a program; the other files there are helpers that all of them share.
# The programs lie beside the command, where they find the modules. Exit code 77 means skipped.
file(GLOB programs CONFIGURE_DEPENDS unit/test_*.c)
file(GLOB helpers CONFIGURE_DEPENDS unit/*.c)
list(REMOVE_ITEM helpers ${programs})
add_library(test_helpers STATIC ${helpers})
target_link_libraries(test_helpers PUBLIC chirpline_internal PkgConfig::cmocka)
target_compile_definitions(test_helpers PUBLIC FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
                           MOCK_NVML="$<TARGET_FILE:mock_nvml>")
add_dependencies(test_helpers mock_nvml)

foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_helpers)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()

if(TARGET chirpline_cupti)
  add_dependencies(test_energy_capture mock_cuda_program chirpline_cupti)
  target_compile_definitions(test_energy_capture PRIVATE
                             MOCK_CUDA_PROGRAM="$<TARGET_FILE:mock_cuda_program>")
endif()

add_subdirectory(fuzz)
