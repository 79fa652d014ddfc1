target_sources(chirpline_objects PRIVATE endpoints.c executor.c instance.c ring.c schedule.c)
