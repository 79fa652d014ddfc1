target_sources(chirpline_objects PRIVATE radar.c)
