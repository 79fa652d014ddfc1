target_sources(chirpline_objects PRIVATE
               atomic_file.c file.c gain.c input.c json.c layout.c mat.c mat5.c mat5_stream.c npy.c
               png.c raw.c reader.c region.c scalar.c sidecar.c sigmf.c stretch.c tiff_header.c
               writer.c)
