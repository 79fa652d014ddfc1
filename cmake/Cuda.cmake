# The CUDA module. With CHIRPLINE_CUDA=AUTO it is left out if there is no toolkit that works.

string(TOUPPER "${CHIRPLINE_CUDA}" cuda_wanted)
if(NOT cuda_wanted)
  return()
endif()

# Says why there is no module, and leaves this file.
macro(chirpline_without_cuda reason)
  if(NOT cuda_wanted STREQUAL "AUTO")
    message(FATAL_ERROR "CHIRPLINE_CUDA is ${CHIRPLINE_CUDA}, but ${reason}")
  endif()
  message(STATUS "Building without CUDA: ${reason}")
  return()
endmacro()

# Installers leave nvcc off the PATH, where check_language alone would look.
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(CHIRPLINE_NVCC nvcc HINTS ENV CUDA_PATH PATH_SUFFIXES bin PATHS /usr/local/cuda)
  if(NOT CHIRPLINE_NVCC)
    chirpline_without_cuda("nvcc was not found")
  endif()
  set(ENV{CUDACXX} ${CHIRPLINE_NVCC})
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE) # so that the next run looks again
  chirpline_without_cuda("$ENV{CUDACXX} does not work with this system's C++ compiler")
endif()
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_banner ERROR_QUIET)
if(NOT nvcc_banner MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12.4)
  chirpline_without_cuda("${CMAKE_CUDA_COMPILER} is not nvcc 12.4 or later")
endif()

# Unless CMAKE_CUDA_ARCHITECTURES or CUDAARCHS chooses: PTX that any GPU from Turing on can compile,
# and machine code for the common ones. Making it all from one PTX shortens the build.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES OFF CACHE STRING "GPUs to compile for; OFF is the common ones")
endif()
enable_language(CUDA)
set(cuda_warnings -Xcompiler=-Wall,-Wextra)
if(CHIRPLINE_WERROR)
  list(APPEND cuda_warnings -Werror=all-warnings -Xcompiler=-Werror)
endif()
set(cuda_flags ${cuda_warnings})
if(NOT CMAKE_CUDA_ARCHITECTURES)
  list(APPEND cuda_flags -arch=compute_75 -code=compute_75,sm_80,sm_90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND cuda_flags -code=sm_120)
  endif()
endif()

# As chirpline_add_module, for C and CUDA sources that use CUDA's runtime.
function(chirpline_add_cuda_module name)
  chirpline_add_module(${name} ${ARGN})
  set(target chirpline_${name})
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  # The C compiler links, so that the module gets the same sanitizers' libraries as the command.
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static
                        CUDA_VISIBILITY_PRESET hidden LINKER_LANGUAGE C)
endfunction()

file(GLOB cuda_sources CONFIGURE_DEPENDS src/*/*_cuda.c src/*/*_cuda.cu)
list(FILTER cuda_sources EXCLUDE REGEX "/device/fft_cuda\\.c$") # the module below
chirpline_add_cuda_module(cuda ${cuda_sources})

# cuFFT serves only the simulator's FFT method.
find_package(CUDAToolkit QUIET)
if(TARGET CUDA::cufft)
  chirpline_add_module(cufft src/device/fft_cuda.c)
  target_link_libraries(chirpline_cufft PRIVATE CUDA::cufft)
endif()

# cuDNN and cuBLAS serve only networks. CUDNN_ROOT names a cuDNN that lies elsewhere.
set(cudnn_hints ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${CUDAToolkit_BIN_DIR}/..)
find_path(CHIRPLINE_CUDNN_INCLUDE cudnn_graph.h HINTS ${cudnn_hints} PATH_SUFFIXES include)
find_library(CHIRPLINE_CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${cudnn_hints}
             PATH_SUFFIXES lib64 lib)
if(CHIRPLINE_CUDNN_INCLUDE AND CHIRPLINE_CUDNN_LIBRARY AND TARGET CUDA::cublasLt)
  file(GLOB cudnn_sources CONFIGURE_DEPENDS src/nn/cudnn/*.c src/nn/cudnn/*.cu)
  chirpline_add_cuda_module(cudnn ${cudnn_sources} src/device/runtime_cuda.c
                            src/device/limits_cuda.c)
  target_include_directories(chirpline_cudnn SYSTEM PRIVATE ${CHIRPLINE_CUDNN_INCLUDE})
  target_link_libraries(chirpline_cudnn PRIVATE ${CHIRPLINE_CUDNN_LIBRARY} CUDA::cublasLt)
else()
  message(STATUS "Building without networks on GPUs: cuDNN 9 or cuBLAS was not found")
endif()

# The loads of `energy calibrate` choose their tensor instructions by the GPU, so each of these
# generations needs its own code, whatever the rest is compiled for.
file(GLOB load_sources CONFIGURE_DEPENDS src/energy/loads/*.cu)
chirpline_add_module(loads ${load_sources})
target_compile_options(chirpline_loads PRIVATE ${cuda_warnings}
                       -gencode=arch=compute_75,code=compute_75
                       -gencode=arch=compute_80,code=compute_80
                       -gencode=arch=compute_90a,code=sm_90a)
set_target_properties(chirpline_loads PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static
                      CUDA_VISIBILITY_PRESET hidden LINKER_LANGUAGE C CUDA_ARCHITECTURES OFF)

# CUPTI traces and counts kernels for `energy`. Its range profiler came with CUDA 12.6.
find_path(CHIRPLINE_CUPTI_INCLUDE cupti_range_profiler.h NO_DEFAULT_PATH
          PATHS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES}
                ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
find_library(CHIRPLINE_CUPTI_LIBRARY cupti
             HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/lib64)
if(NOT CHIRPLINE_CUPTI_INCLUDE OR NOT CHIRPLINE_CUPTI_LIBRARY)
  message(STATUS "Building without CUPTI: the toolkit has no cupti_range_profiler.h")
  return()
endif()
file(GLOB cupti_sources CONFIGURE_DEPENDS src/energy/profiler_*.c)
chirpline_add_module(cupti ${cupti_sources})
# cupti_profiler_host.h is C but for an #include <string> that it does not use. This file answers it.
file(CONFIGURE OUTPUT cupti/string CONTENT "\n")
target_include_directories(chirpline_cupti SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/cupti
                           ${CHIRPLINE_CUPTI_INCLUDE} ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(chirpline_cupti PRIVATE ${CHIRPLINE_CUPTI_LIBRARY})
