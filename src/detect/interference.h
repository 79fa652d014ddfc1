/* A look for other radars' bursts in a part of a frame, for stages that only watch. */
#ifndef CHL_DETECT_INTERFERENCE_H
#define CHL_DETECT_INTERFERENCE_H

#include "detect/blank_cpu.h"

enum { CHL_LEAST_STRUCK_LINES = 3 }; /* fewer are left to chance */

/* Refuses anything but raw echoes. It sets the layout's memory and operations. */
chl_status chl_plan_burst_watch(double threshold_db, const chl_port *in, chl_blanking *plan,
                                chl_layout *layout, chl_error *error);

typedef struct chl_struck_lines {
    int64_t lines;  /* that were searched */
    int64_t struck; /* by a burst that moves from loop to loop */
} chl_struck_lines;

chl_struck_lines chl_count_struck_lines(const chl_burst_search *search, const chl_context *context,
                                        const chl_frame *in);

#endif
