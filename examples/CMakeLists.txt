# Built with the project, or alone against an installed Chirpline: cmake -S examples -B FOLDER
if(NOT TARGET chirpline)
  cmake_minimum_required(VERSION 3.25)
  project(ChirplineExamples LANGUAGES C)
  find_package(Chirpline 0.1 REQUIRED)
endif()

add_executable(focus_array focus_array.c)
target_link_libraries(focus_array PRIVATE Chirpline::chirpline m)

add_executable(focus_file focus_file.c)
target_link_libraries(focus_file PRIVATE Chirpline::chirpline)

# A library of stages needs only the headers: the program that loads it has the functions.
add_library(canceller MODULE canceller.c)
target_link_libraries(canceller PRIVATE m)
target_include_directories(canceller PRIVATE
                           $<TARGET_PROPERTY:Chirpline::chirpline,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(canceller PROPERTIES PREFIX "")

add_subdirectory(drive)
