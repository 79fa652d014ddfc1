target_sources(chirpline_objects PRIVATE
               bench.c
               focus.c
               focus_estimates.c
               focus_pipeline.c
               info.c
               init.c
               job.c
               radar_file.c
               registry.c)
