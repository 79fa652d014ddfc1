/* A scene made ready for the simulate operator, for the stage and for the job. */
#ifndef CHL_JOBS_STAGE_SIMULATE_H
#define CHL_JOBS_STAGE_SIMULATE_H

#include "jobs/scene_file.h"
#include "jobs/stage_type.h"
#include "sim/simulate.h"

typedef struct chl_simulator {
    chl_simulate_config config; /* first, so that this is the operator's config too */
    const char *path;           /* of the scene */
    chl_scene_file file;
    /* From chl_simulator_review: */
    bool clips; /* a warning was of clipping */
    chl_simulate_summary chosen;
    chl_array frame;     /* the shape of one */
    json_t *description; /* what a recording says: "uv_per_count", "radar" and "simulation" */
} chl_simulator;

/* The option `scene`. */
extern const chl_option chl_simulator_options[];

/* Takes those, chl_scene_options and chl_simulate_options, and reads the scene. `self` starts
 * zeroed and must then stay where it is. Close it even if this fails. */
chl_status chl_simulator_read(const chl_options *options, chl_report *report, chl_simulator *self,
                              chl_error *error);

/* Plans the scene as it stands, and fills `chosen`, `frame` and `description`. */
chl_status chl_simulator_describe(chl_simulator *self, chl_error *error);

/* Warns of what is doubtful, sets an automatic full scale, and describes the echoes. */
chl_status chl_simulator_review(chl_simulator *self, chl_report *report, chl_error *error);

/* The same, with frames that suit real time unless block_pulses is given. */
chl_status chl_simulator_review_live(chl_simulator *self, chl_report *report, chl_error *error);

void chl_simulator_close(chl_simulator *self);

/* Its config is a chl_simulator. */
extern const chl_stage_type chl_simulate_stage;

#endif
