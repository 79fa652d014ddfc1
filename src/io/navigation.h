/* Reads a navigation file: a table of times, positions and perhaps attitudes. */
#ifndef CHL_IO_NAVIGATION_H
#define CHL_IO_NAVIGATION_H

#include "core/report.h"
#include "radar/vector.h"

#include <stdbool.h>

typedef struct chl_navigation_fix {
    double time_s;                       /* from the first fix */
    chl_vector position_m;               /* east, north, up */
    double roll_deg, pitch_deg, yaw_deg; /* 0 without their columns */
    int line;
} chl_navigation_fix;

typedef struct chl_navigation {
    chl_navigation_fix *fixes; /* two or more, in rising time */
    int64_t count;
    bool has_attitude, has_yaw;
} chl_navigation;

/* Latitudes and longitudes are taken about the point at height 0 under the first fix. Columns that
 * are not used get a warning. Release `navigation->fixes` with chl_free, even if this fails. */
chl_status chl_navigation_read(const char *path, chl_report *report, chl_navigation *navigation,
                               chl_error *error);

#endif
