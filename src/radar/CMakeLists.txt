target_sources(chirpline_objects PRIVATE design.c radar.c)
