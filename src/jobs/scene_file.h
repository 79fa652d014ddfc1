/* Reads a scene file, and the files that it names. */
#ifndef CHL_JOBS_SCENE_FILE_H
#define CHL_JOBS_SCENE_FILE_H

#include "core/report.h"
#include "io/ti_config.h"
#include "sim/scene.h"

/* The scene's plain keys, such as pulses, samples and seed. They are also flags. */
extern const chl_option chl_scene_options[];

typedef struct chl_scene_file {
    chl_scene scene;
    /* The radar's keys for a recording to carry: they describe the same radar, with no other file.
     * A stripmap radar's include the Doppler centroid that its antenna gives. */
    json_t *radar_keys;
    chl_ti_wire wire;
    chl_options *radar_options; /* owns the radar's strings */
    chl_options *inputs;        /* the `path` of each is a file that the scene names */
} chl_scene_file;

/* Settings of `flags`, which may be NULL, that chl_scene_options or chl_board_options names replace
 * the file's. Close the scene even if this fails. */
chl_status chl_scene_file_read(const char *path, const chl_options *flags, chl_report *report,
                               chl_scene_file *file, chl_error *error);

/* The same for a scene that is only a sensor, whose frames and what they show come from elsewhere.
 * It is endless, empty and at rest; keys that say otherwise are refused. */
chl_status chl_scene_file_read_sensor(const char *path, const chl_options *flags,
                                      chl_report *report, chl_scene_file *file, chl_error *error);

/* Tells a scene from a radar file. A pipe, which can be read only once, counts as the latter. */
chl_status chl_scene_file_detect(const char *path, bool *is_scene, chl_error *error);

/* Accepts a zeroed one. */
void chl_scene_file_close(chl_scene_file *file);

#endif
