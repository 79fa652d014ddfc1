/* The interference sink: looks for bursts in a part of some frames, and says once if they matter.
 */
#include "detect/interference.h"

#include "core/frame.h"
#include "core/memory.h"
#include "detect/blank.h"
#include "device/context.h"
#include "radar/radar.h"

#include <inttypes.h>

/* It looks at one frame in PERIOD, and at no more of it than this. */
enum { PERIOD = 16, MAX_ROWS = 64, MAX_SAMPLES = 1 << 18 };

/* A smaller share of the lines is left to chance. */
enum { LEAST_SHARE = 200 };

typedef struct watcher {
    chl_burst_search search;
    int64_t frames;
    bool warned;
} watcher;

/* The first rows, channels and columns of `whole`. Channels follow each other without a gap, so
 * their lines are cut only if there is one. */
static chl_array part_of(chl_array whole, int64_t receivers) {
    chl_array part = whole;
    part.rows = chl_min(whole.rows, MAX_ROWS);
    const int64_t row_samples = MAX_SAMPLES / chl_max(part.rows, 1);
    part.channels = chl_clamp(row_samples / chl_max(whole.columns, 1), 1, whole.channels);
    if (receivers > 0 && part.channels > receivers)
        part.channels -= part.channels % receivers;
    part.columns = chl_min(whole.columns, row_samples);
    return part;
}

chl_status chl_plan_burst_watch(double threshold_db, const chl_port *in, chl_blanking *plan,
                                chl_layout *layout, chl_error *error) {
    const chl_blank_config usual = {.blank_threshold = threshold_db};
    chl_port part = *in;
    chl_array *echoes = &part.fields[CHL_FIELD_SAMPLES];
    /* One radar frame at most, since its neighbours may be far off in time. */
    if (in->radar && in->radar->loops > 0 && !chl_radar_is_imaging(in->radar))
        echoes->rows = chl_min(echoes->rows, in->radar->loops);
    *echoes = part_of(*echoes, in->radar ? in->radar->receivers : 0);
    chl_layout blanking = {0};
    CHL_TRY(chl_blank_operator.plan(&usual, &part, plan, &blanking, error));
    layout->state_bytes = blanking.state_bytes;
    layout->scratch_bytes = blanking.scratch_bytes;
    layout->operations = blanking.operations;
    return CHL_OK;
}

/* What is in the same place in the next loop may be the radar's own. */
static bool has_moving_burst(const chl_burst_search *search, int64_t line, int64_t rows) {
    const chl_blanking *plan = search->plan;
    const int64_t row = line / plan->channels, other = chl_blank_row(row, 1, plan->group, rows);
    const uint8_t *own = search->distances + line * plan->samples;
    const uint8_t *next = own + (other - row) * plan->channels * plan->samples;
    for (int64_t column = 0; search->struck[line] && column < plan->samples; column++)
        if (!own[column] && next[column] == CHL_BLANK_FAR)
            return true;
    return false;
}

chl_struck_lines chl_count_struck_lines(const chl_burst_search *search, const chl_context *context,
                                        const chl_frame *in) {
    const chl_blanking *plan = search->plan;
    const int64_t rows = chl_min(chl_rows_of(in), plan->group);
    chl_frame part = *in;
    chl_set_rows(part.fields, rows);
    part.fields[CHL_FIELD_SAMPLES].channels = plan->channels;
    part.fields[CHL_FIELD_SAMPLES].columns = plan->samples;
    chl_find_bursts(search, context, &part, &plan->rule);
    chl_struck_lines found = {.lines = rows * plan->channels};
    for (int64_t line = 0; line < found.lines; line++)
        found.struck += has_moving_burst(search, line, rows);
    return found;
}

static chl_status plan_watch(const void *config, const chl_port *in, void *plan, chl_layout *layout,
                             chl_error *error) {
    (void)config;
    return chl_plan_burst_watch(CHL_BLANK_THRESHOLD_DB, in, plan, layout, error);
}

static chl_status look(void *state, chl_context *context, const chl_frame *in, const chl_frame *out,
                       const void *parameters, chl_error *error) {
    (void)out, (void)parameters, (void)error;
    watcher *self = state;
    const chl_blanking *plan = self->search.plan;
    if (self->warned || self->frames++ % PERIOD || chl_context_misread(context, false))
        return CHL_OK;
    const chl_struck_lines found = chl_count_struck_lines(&self->search, context, in);
    self->warned =
        found.struck >= CHL_LEAST_STRUCK_LINES && found.struck * LEAST_SHARE >= found.lines;
    if (self->warned)
        chl_context_warnf(context,
                          "%.0f%% of the %s in frame %" PRId64
                          " hold bursts of interference, which hide targets and make false ones; "
                          "try --blank, or the blank stage",
                          ceil(100 * (double)found.struck / (double)found.lines),
                          plan->ramps ? "chirps" : "pulses", in->sequence);
    return CHL_OK;
}

static chl_status create(const void *plan, chl_context *context, void **state, chl_error *error) {
    (void)context;
    watcher *self = *state = chl_alloc(1, sizeof *self, error);
    return self ? chl_burst_search_create(&self->search, plan, error) : CHL_FAILED;
}

static void reset(void *state) {
    watcher *self = state;
    self->frames = 0;
    self->warned = false;
}

static void destroy(void *state) {
    chl_burst_search_destroy(&((watcher *)state)->search);
    chl_free(state);
}

static const chl_backend cpu = {
    .create = create, .execute = look, .reset = reset, .destroy = destroy};

const chl_operator chl_interference_operator = {
    CHL_OPERATOR("interference"),
    CHL_SINK_PORTS,
    .summary = "warn once if raw echoes hold bursts of interference, which blank would remove",
    .plan_bytes = sizeof(chl_blanking),
    .plan = plan_watch,
    .cpu = &cpu,
};
