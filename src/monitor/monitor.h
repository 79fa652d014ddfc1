/* What all monitors share: their options, their verdicts, and the counting that leads to an alarm.
 *
 * A monitor's config and its plan both start with a chl_monitor_config, and its state with a
 * chl_monitor. It then has only to say what it finds in each part of a frame. */
#ifndef CHL_MONITOR_MONITOR_H
#define CHL_MONITOR_MONITOR_H

#include "chirpline/lists.h"
#include "core/numeric.h"
#include "core/operator.h"

typedef struct chl_monitor_config {
    int64_t confirm, max_every;
    double lag_s;
} chl_monitor_config;

/* Rows of an option table. `failures` is the default of `confirm`, as text. */
#define CHL_MONITOR_OPTIONS(failures)                                                              \
    {CHL_OPTION(chl_monitor_config, confirm, INTEGER),                                             \
     "failed checks that make an alarm; each one that passes takes one back",                      \
     "N",                                                                                          \
     .fallback = (failures),                                                                       \
     .min = 1,                                                                                     \
     .max = 1e6},                                                                                  \
        {CHL_OPTION(chl_monitor_config, lag_s, REAL),                                              \
         "how long a sensor's fault can take to show in its input, for the timing analysis", "s",  \
         .fallback = "0", .max = 1e6},                                                             \
    {                                                                                              \
        CHL_OPTION(chl_monitor_config, max_every, INTEGER),                                        \
            "the most that `every`, or timing plan, may thin it", "N", .fallback = "10", .min = 1, \
                                                                       .max = 1e6                  \
    }

/* A part is what gets a verdict: one frame of a batch, or a row that is a map, picture or list. */
static inline int64_t chl_part_rows(const chl_port *port) {
    const bool by_row = port->content != CHL_CONTENT_SAMPLES || port->fields[CHL_FIELD_COUNT].type;
    return by_row ? 1 : chl_max(chl_capacity_of(port) / chl_max(port->batch, 1), 1);
}

static inline int64_t chl_parts_in(const chl_port *port) {
    return chl_ceil_div(chl_capacity_of(port), chl_part_rows(port));
}

/* Part `index` of a frame, as a frame. */
chl_frame chl_frame_part(const chl_frame *frame, const chl_port *port, int64_t index);

/* Makes `out` a list of one verdict for each part of `in`. */
void chl_plan_verdicts(const chl_port *in, chl_port *out);

/* That, and the declaration of a monitor. It takes `first_checks` to see a fault at all. */
void chl_monitor_plan(const chl_monitor_config *config, const chl_port *in, int64_t first_checks,
                      chl_layout *layout);

/* What one check has found. All zeros is a pass. */
typedef struct chl_finding {
    double measure;
    const char *fault; /* if it failed: what that suggests, for the warning */
    bool abstains;     /* it could not tell, so the count stands */
    /* From a monitor that counts for each object by itself, the highest count; otherwise 0. */
    int64_t own_count;
} chl_finding;

/* `in` has all the monitor's inputs, and `part` is of the first. */
typedef chl_finding chl_check(void *state, chl_context *context, const chl_frame *part,
                              const chl_frame *in);

typedef struct chl_monitor {
    const chl_monitor_config *config;
    const chl_port *port; /* its first input */
    chl_check *check;
    struct chl_monitor_tally {
        int64_t count, highest_count; /* of failed checks, less those that have passed since */
        int64_t checks, abstentions, alarms;
        bool confirmed; /* since the count was last 0 */
        double first_alarm_s, worst_measure;
    } tally;
} chl_monitor;

/* For a figure that a list may leave unknown. */
static inline double chl_or_zero(double value) {
    return isfinite(value) ? value : 0;
}

/* The count after a check. It stops at `confirm`, so that a fault's end shows as soon. */
static inline int64_t chl_count_check(int64_t count, bool failed, int64_t confirm) {
    return chl_clamp(count + (failed ? 1 : -1), 0, confirm);
}

/* For back ends. The first checks each part of a frame, and gives the verdicts. */
chl_status chl_monitor_execute(void *state, chl_context *context, const chl_frame *in,
                               const chl_frame *out, const void *parameters, chl_error *error);
void chl_monitor_report(void *state, chl_results *results);
void chl_monitor_reset(void *state);

#endif
