/* The contrast monitor. A camera that is covered, dazzled or unlit still has its noise, so its
 * frames are all new, but one part of a picture is then as bright as any other. */
#include "core/memory.h"
#include "monitor/monitor.h"
#include "monitor/stages.h"

#define BLANK 100.0 /* the measure of a picture with no contrast at all */

enum { GRID = 8 }; /* cells along each side, which are large enough for noise to average out */

typedef struct config {
    chl_monitor_config monitor;
    double min_contrast;
} config;

static const chl_option options[] = {
    CHL_MONITOR_OPTIONS("3"),
    {CHL_OPTION(config, min_contrast, REAL),
     "the standard deviation of the mean levels, from 0 to 255, of 8 x 8 parts of the picture",
     "LEVELS", .fallback = "4", .min = 1e-6, .max = 128},
    {0},
};

typedef struct plan {
    config config;
    chl_port port;
} plan;

/* Lines and bytes that do not fill a cell are left out. */
static double cell_mean(const chl_array *picture, int64_t down, int64_t across) {
    const int64_t lines = picture->channels / GRID, bytes = picture->columns / GRID;
    uint64_t sum = 0;
    for (int64_t line = down * lines; line < (down + 1) * lines; line++) {
        const uint8_t *levels = (const uint8_t *)picture->data + line * picture->columns;
        for (int64_t i = across * bytes; i < (across + 1) * bytes; i++)
            sum += levels[i];
    }
    return (double)sum / (double)(lines * bytes);
}

static chl_finding check(void *state, chl_context *context, const chl_frame *part,
                         const chl_frame *in) {
    (void)context, (void)in;
    const config *limits = (const config *)((const chl_monitor *)state)->config;
    double mean = 0, square = 0;
    for (int cell = 0; cell < GRID * GRID; cell++) {
        const double level = cell_mean(part->fields, cell / GRID, cell % GRID);
        mean += level / (GRID * GRID);
        square += level * level / (GRID * GRID);
    }
    const double measure = fmin(limits->min_contrast / sqrt(fmax(square - mean * mean, 0)), BLANK);
    if (part->gap && !mean)
        return (chl_finding){.abstains = true};
    return (chl_finding){measure, .fault = measure > 1 ? "the pictures show nothing" : NULL};
}

static chl_status plan_contrast(const void *configured, const chl_port *in, void *planned,
                                chl_layout *layout, chl_error *error) {
    const chl_array *picture = in->fields;
    if (in->content != CHL_CONTENT_PICTURE || picture->type != CHL_U8 || picture->channels < GRID ||
        picture->columns < 3 * (int64_t)GRID)
        return chl_fail(error, CHL_INVALID, "expected pictures of at least 8 x 8 pixels");
    plan *self = planned;
    *self = (plan){*(const config *)configured, *in};
    chl_monitor_plan(&self->config.monitor, in, 0, layout);
    layout->moved_bytes = (double)picture->rows * (double)picture->row_bytes;
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const plan *given = planned;
    chl_monitor *self = *state = chl_alloc(1, sizeof *self, error);
    if (self)
        *self = (chl_monitor){&given->config.monitor, &given->port, .check = check};
    return self ? CHL_OK : CHL_FAILED;
}

const chl_operator chl_contrast_operator = {
    CHL_OPERATOR("contrast"),
    CHL_FILTER_PORTS,
    .summary = "give an alarm if a camera's pictures are dark, covered or dazzled",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(plan),
    .plan = plan_contrast,
    .cpu = &(const chl_backend){.create = create,
                                .execute = chl_monitor_execute,
                                .report = chl_monitor_report,
                                .reset = chl_monitor_reset,
                                .destroy = chl_free},
};
