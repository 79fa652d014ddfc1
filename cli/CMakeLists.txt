add_executable(chirpline_command
               arguments.c
               bench.c
               compare.c
               focus.c
               help.c
               info.c
               init.c
               main.c
               quality.c
               simulate.c)
target_link_libraries(chirpline_command PRIVATE chirpline_internal)
set_target_properties(chirpline_command PROPERTIES OUTPUT_NAME chirpline
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
