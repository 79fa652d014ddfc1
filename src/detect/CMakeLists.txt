target_sources(chirpline_objects PRIVATE compress.c compress_cpu.c compress_tables.c)
