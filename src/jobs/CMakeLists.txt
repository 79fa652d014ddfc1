target_sources(chirpline_objects PRIVATE
               init.c
               job.c
               registry.c)
