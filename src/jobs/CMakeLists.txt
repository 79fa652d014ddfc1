target_sources(chirpline_objects PRIVATE
               bench.c
               compare.c
               focus.c
               focus_estimates.c
               focus_pipeline.c
               image_file.c
               info.c
               init.c
               job.c
               quality.c
               plan.c
               radar_file.c
               radar_pulse.c
               registry.c
               scene_file.c
               scene_targets.c)
