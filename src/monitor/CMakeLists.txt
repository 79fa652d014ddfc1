file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(chirpline_objects PRIVATE ${sources})
