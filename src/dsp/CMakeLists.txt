target_sources(chirpline_objects PRIVATE sinc.c window.c)
