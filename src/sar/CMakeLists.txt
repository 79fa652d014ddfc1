target_sources(chirpline_objects PRIVATE
               autofocus.c focus.c focus_cpu.c multilook.c quality_band.c quality_chip.c
               quality_point.c quality_survey.c range_profiles.c stripmap_filters.c stripmap_plan.c
               survey_ambiguity.c survey_beam.c survey_spectrum.c)
