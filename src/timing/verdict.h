/* Whether pipelines meet their deadlines, and if they have no bound, why not.
 *
 * The lowest criticality is promised its deadlines while more critical stages keep to their
 * budgets. Every other is promised them whatever the stages take, up to their worst. Shedding
 * earns no credit, since frames that are under way go on. */
#ifndef CHL_TIMING_VERDICT_H
#define CHL_TIMING_VERDICT_H

#include "timing/system.h"

typedef enum chl_scenario { CHL_WITHIN_BUDGETS, CHL_AT_WORST, CHL_SCENARIOS } chl_scenario;

/* On a step where latency is taken, or a monitor. */
typedef struct chl_end_verdict {
    chl_scenario scenario;
    double bound_s; /* INFINITY if there is none */
    int lossy_link; /* on the way here, that can drop frames; or -1 */
    bool meets;     /* its deadline, with every frame; true if it has none */
} chl_end_verdict;

/* It is too large for a stack. */
typedef struct chl_system_verdict {
    chl_system systems[CHL_SCENARIOS]; /* with the costs that were analysed */
    chl_system_bounds bounds[CHL_SCENARIOS];
    chl_end_verdict ends[CHL_SYSTEM_MAX_STEPS];
    bool meets; /* every deadline; or if there is none, every paced end has a bound */
} chl_system_verdict;

/* Multiplies the measured times by `margin`, but for the host's stalls, and takes any stated cost
 * in their place. */
chl_status chl_verdict_reach(const chl_system *measured, double margin, chl_system_verdict *verdict,
                             chl_error *error);

/* Raises an end's bound to a latency that was seen there. */
void chl_verdict_admit_latency(chl_system_verdict *verdict, int end, double latency_s);

/* The end of a pipeline that has the least slack, or without deadlines the longest bound. */
int chl_verdict_worst_end(const chl_system_verdict *verdict, int pipeline);

/* From the start of a fault to a monitor's verdict. It is INFINITY if the frames have no rate, no
 * bound, or can be dropped on their way, or if it is `stale`. */
typedef struct chl_detection {
    double lag_s;      /* until its input shows the fault */
    double phase_s;    /* until it has a frame that is wholly from after that */
    double checks_s;   /* from that frame to the last that it needs */
    double response_s; /* from that one's last sample */
    double all_s;
    bool stale; /* an input that takes the latest can be too old for it */
} chl_detection;

chl_detection chl_verdict_detection(const chl_system_verdict *verdict, int monitor);

/* Monitors of paced frames that have no time to detection. */
int chl_verdict_count_unwatched(const chl_system_verdict *verdict);

typedef enum chl_cause_kind {
    CHL_CAUSE_NO_PERIOD,  /* of the source `step` */
    CHL_CAUSE_SLOW_STEP,  /* `step` takes `amount` periods over each frame */
    CHL_CAUSE_FULL_GROUP, /* that of `step` has work for `amount` workers */
    CHL_CAUSE_RIVAL,      /* `rival`, which has no bound of its own, can keep `step` waiting */
    CHL_CAUSE_SHALLOW,    /* there would be a bound if `link` held `amount` frames */
    CHL_CAUSE_CROWDED,    /* `step` may not catch up, among all that can delay it */
} chl_cause_kind;

typedef struct chl_cause {
    chl_cause_kind kind;
    int step, rival, link;
    double amount;
} chl_cause;

/* Why an end has no bound. */
chl_status chl_verdict_find_cause(const chl_system_verdict *verdict, int end, chl_cause *cause,
                                  chl_error *error);

/* The workers' worth of work that a periodic step has, and all those of a group. */
double chl_system_step_load(const chl_system_step *step);
double chl_system_group_load(const chl_system *system, int group);

static inline int chl_system_pipeline_of(const chl_system *system, int step) {
    return system->groups[system->steps[step].group].pipeline;
}

#endif
