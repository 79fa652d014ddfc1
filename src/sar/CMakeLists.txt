target_sources(chirpline_objects PRIVATE
               autofocus.c focus.c focus_cpu.c multilook.c range_profiles.c stripmap_filters.c
               stripmap_plan.c survey_ambiguity.c survey_spectrum.c)
