/* A stage of your own, in a shared library: a two-pulse canceller, which takes each pulse from the
 * next and so removes whatever stands still. examples/canceller.pipeline.yaml uses it.
 *
 *   cc -shared -fPIC canceller.c -o canceller.so $(pkg-config --cflags chirpline) -lm */
#include <chirpline/stage.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct config {
    double weight;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, weight, REAL), "how much of the pulse before to take away", .fallback = "1",
     .min = 0, .max = 1},
    {0},
};

typedef struct canceller {
    float weight;
    double energy_in, energy_out;
} canceller;

static chl_status plan(const void *settings, const chl_port *in, void *planned, chl_layout *layout,
                       chl_error *error) {
    const chl_array *samples = &in->fields[CHL_FIELD_SAMPLES];
    if (samples->type != CHL_CF32) {
        snprintf(error->message, sizeof error->message, "expected cf32; put compress before it");
        return CHL_INVALID;
    }
    *(config *)planned = *(const config *)settings;
    layout->out[0] = (chl_port){.fields = {*samples}, .length = in->length, .grid = in->grid};
    /* Each frame also needs the pulse before it, which the runtime supplies. */
    layout->region = (chl_region){.hop = samples->rows, .before = 1};
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    canceller *self = *state = calloc(1, sizeof *self);
    if (!self) {
        snprintf(error->message, sizeof error->message, "out of memory");
        return CHL_FAILED;
    }
    self->weight = (float)((const config *)planned)->weight;
    return CHL_OK;
}

static float *row_of(const chl_frame *frame, int64_t pulse) {
    const chl_array *samples = &frame->fields[CHL_FIELD_SAMPLES];
    return (float *)((char *)samples->data + (pulse - frame->first_row) * samples->row_bytes);
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)context, (void)parameters, (void)error;
    canceller *self = state;
    const chl_array *samples = &out->fields[CHL_FIELD_SAMPLES];
    for (int64_t pulse = out->first_row; pulse < out->first_row + samples->rows; pulse++) {
        const float *now = row_of(in, pulse), *before = row_of(in, pulse ? pulse - 1 : 0);
        float *left = row_of(out, pulse);
        for (int64_t i = 0; i < 2 * samples->channels * samples->columns; i++) {
            left[i] = now[i] - self->weight * before[i];
            self->energy_in += (double)now[i] * now[i];
            self->energy_out += (double)left[i] * left[i];
        }
    }
    return CHL_OK;
}

static void report(void *state, chl_results *results) {
    const canceller *self = state;
    chl_results_number(results, "cancellation_db", 10 * log10(self->energy_in / self->energy_out));
}

static const chl_backend cpu = {
    .create = create, .execute = execute, .report = report, .destroy = free};

static const chl_operator canceller_operator = {
    CHL_OPERATOR("canceller"),
    .summary = "take each pulse from the next, which removes whatever stands still",
    .inputs = "in",
    .outputs = "out",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(config),
    .plan = plan,
    .cpu = &cpu,
};

const chl_operator *const *chirpline_stages(void) {
    static const chl_operator *const stages[] = {&canceller_operator, NULL};
    return stages;
}
