/* The echoes operator: a frame of the radar for each list of scatterers that it is given. */
#ifndef CHL_SIM_ECHOES_H
#define CHL_SIM_ECHOES_H

#include "sim/model.h"

typedef struct chl_echoes_plan {
    chl_simulation simulation; /* of the radar with nothing to see */
    chl_radar radar;           /* with the lists' period */
    int64_t room;              /* for scatterers in a list */
    double lead_s;             /* from a frame's first chirp to its middle, the time of its list */
    double first_time_s;       /* of the first list */
    size_t line_scratch_bytes; /* a loop's chirps follow that in a worker's scratch */
} chl_echoes_plan;

/* Its config is a chl_simulate_config, whose scene is endless, empty and at rest. Planning puts
 * frame_period_s into the "radar" of its description. */
extern const chl_operator chl_echoes_operator;

extern const chl_backend chl_echoes_cpu;

#endif
