target_sources(chirpline_objects PRIVATE codes.c passes.c radix.c sinc.c window.c)
chirpline_add_simd(passes_simd.c)
