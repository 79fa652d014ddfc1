# Every build replays the kept inputs. Only scripts/fuzz, whose build has libFuzzer, makes the fuzzer.
add_library(fuzz_targets STATIC targets.c packets.c capture.c files.c ti.c timing.c sweep.c energy.c
            onnx.c)
target_link_libraries(fuzz_targets PUBLIC chirpline_internal)

add_executable(test_fuzz_inputs test_fuzz_inputs.c)
target_link_libraries(test_fuzz_inputs PRIVATE fuzz_targets test_helpers)
target_compile_definitions(test_fuzz_inputs PRIVATE
                           INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/inputs")
set_target_properties(test_fuzz_inputs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME test_fuzz_inputs COMMAND test_fuzz_inputs)
set_tests_properties(test_fuzz_inputs PROPERTIES TIMEOUT 600)

if(CHIRPLINE_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzzer main.c)
  target_link_libraries(fuzzer PRIVATE fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
