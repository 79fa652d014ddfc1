target_sources(chirpline_objects PRIVATE stripmap_filters.c stripmap_plan.c)
