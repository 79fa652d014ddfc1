/* What the library's own operators see, beyond the public interface. */
#ifndef CHL_CORE_OPERATOR_H
#define CHL_CORE_OPERATOR_H

#include "chirpline/stage.h"
#include "core/frame.h"

struct chl_results {
    struct json_t *object;     /* the stage's own, under `results` */
    struct chl_report *report; /* for warnings; may be NULL */
    struct json_t *sums;       /* each count as [count], and ratio as [part, whole]; may be NULL */
};

/* An object under `key`, for counts whose names come from users. */
chl_results chl_results_group(chl_results *results, const char *key);

/* The commonest ports. */
#define CHL_SOURCE_PORTS .outputs = "out"
#define CHL_FILTER_PORTS .inputs = "in", .outputs = "out"
#define CHL_SINK_PORTS .inputs = "in"

#endif
