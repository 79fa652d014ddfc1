target_sources(chirpline_objects PRIVATE context.c device.c fft.c simd.c)
