target_sources(chirpline_objects PRIVATE passes.c radix.c sinc.c window.c)

# Compiles the fused passes for one instruction set; chl_passes_for chooses among them.
function(add_passes simd)
  add_library(passes_${simd} OBJECT passes_simd.c)
  target_include_directories(passes_${simd} PRIVATE
                             ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(passes_${simd} PRIVATE CHL_PASSES=chl_passes_${simd})
  target_compile_options(passes_${simd} PRIVATE -fopenmp-simd -ffp-contract=fast ${ARGN})
  target_sources(chirpline PRIVATE $<TARGET_OBJECTS:passes_${simd}>)
  target_sources(chirpline_internal PRIVATE $<TARGET_OBJECTS:passes_${simd}>)
endfunction()

add_passes(plain)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_passes(avx2 -mavx2 -mfma)
  add_passes(avx512 -mfma -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
endif()
