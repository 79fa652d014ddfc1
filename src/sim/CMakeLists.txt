target_sources(chirpline_objects PRIVATE
               echoes.c echoes_cpu.c gains.c ground.c model.c person.c person_motion.c platform.c
               response.c simulate.c simulate_cpu.c truth.c)
chirpline_add_simd(line_simd.c)
