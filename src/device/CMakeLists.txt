target_sources(chirpline_objects PRIVATE fft.c)
