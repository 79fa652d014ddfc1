cmake_minimum_required(VERSION 3.25)
project(Chirpline VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Real-time radar on ordinary CPUs and GPUs")

set(CHIRPLINE_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO, ON or OFF")
set(CHIRPLINE_FFT_LIBRARIES "" CACHE STRING "Libraries with FFTW's interface to link in its place")
set(CHIRPLINE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
option(CHIRPLINE_WERROR "Treat warnings as errors" OFF)
option(CHIRPLINE_TESTS "Build the tests, which need cmocka" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)
include(cmake/Embed.cmake)

foreach(layer core cluster device radar dsp sar sim detect nn io timing energy monitor stream split console jobs)
  add_subdirectory(src/${layer})
endforeach()
include(cmake/Cuda.cmake)
add_subdirectory(cli)
add_subdirectory(examples)
include(cmake/Install.cmake)

if(CHIRPLINE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
