/* The generate stage: test frames, in the runtime's buffers or, like an acquisition card, its own.
 */
#include "core/memory.h"
#include "core/noise.h"
#include "core/table.h"
#include "stream/basic.h"
#include "stream/wait.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

typedef enum pattern { NOISE, RAMP } pattern;

typedef struct config {
    int64_t rows, channels, columns, frames, seed, buffers;
    int format;
    pattern pattern;
    double period_s;
} config;

static const chl_option options[] = {
    {CHL_OPTION(config, rows, INTEGER), "in a frame", .fallback = "16", .min = 1, .max = 1 << 28},
    {CHL_OPTION(config, channels, INTEGER), "in a row", .fallback = "1", .min = 1, .max = 4096},
    {CHL_OPTION(config, columns, INTEGER), "samples of each channel in a row", .fallback = "256",
     .min = 1, .max = 1 << 28},
    {CHL_OPTION(config, format, CHOICE), "the samples' type", .choices = "ci8|ci16|cf32|f32",
     .fallback = "cf32"},
    {CHL_OPTION(config, pattern, CHOICE),
     "uniform noise, or a ramp in which every value of a row is its number modulo 100",
     .choices = "noise|ramp", .fallback = "noise"},
    {CHL_OPTION(config, seed, INTEGER), "of the noise", .fallback = "1"},
    {CHL_OPTION(config, period_s, REAL), "from one frame to the next", "s", .fallback = "0.01",
     .min = 1e-9, .max = 3600},
    {CHL_OPTION(config, frames, INTEGER), "after which it ends; 0 is never", .fallback = "0",
     .max = 1e10},
    {CHL_OPTION(config, buffers, INTEGER),
     "lend this many buffers, filled once, as a card's DMA would; 0 fills each frame anew",
     .fallback = "0", .max = 1024},
    {0},
};

typedef struct generator {
    const config *config;
    chl_array frames; /* all the buffers, as rows of bytes */
    sem_t available;
    int turn;
    atomic_bool lent[];
} generator;

static chl_array shape_of(const config *self) {
    chl_array frame = {NULL, CHL_CI8 + self->format, self->rows, self->channels, self->columns, 0};
    frame.row_bytes = (int64_t)chl_array_used_row_bytes(&frame);
    return frame;
}

static chl_status plan(const void *configured, const chl_port *in, void *planned,
                       chl_layout *layout, chl_error *error) {
    (void)in, (void)error;
    const config *self = memcpy(planned, configured, sizeof *self);
    layout->out->fields[CHL_FIELD_SAMPLES] = shape_of(self);
    layout->out->length = self->frames ? self->frames * self->rows : CHL_ENDLESS;
    layout->out->grid.time_step_s = self->period_s / (double)self->rows;
    layout->packed = true;
    layout->lent_buffers = (int32_t)self->buffers;
    return CHL_OK;
}

static void fill(const config *self, const chl_array *rows, int64_t first_row) {
    if (self->pattern == NOISE) {
        chl_fill_noise(rows, (uint64_t)self->seed, first_row);
        return;
    }
    const int64_t values = rows->channels * rows->columns * (rows->type == CHL_F32 ? 1 : 2);
    for (int64_t row = 0; row < rows->rows; row++) {
        const int8_t value = (int8_t)((first_row + row) % 100);
        void *to = chl_array_row(rows, row);
        for (int64_t i = 0; i < values; i++)
            if (rows->type == CHL_CI8)
                ((int8_t *)to)[i] = value;
            else if (rows->type == CHL_CI16)
                ((int16_t *)to)[i] = (int16_t)value;
            else
                ((float *)to)[i] = value;
    }
}

static void *lend(void *state, int buffer) {
    return chl_array_row(&((generator *)state)->frames, buffer);
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const config *settings = planned;
    generator *self = *state =
        chl_alloc(1, sizeof *self + (size_t)settings->buffers * sizeof *self->lent, error);
    if (!self)
        return CHL_FAILED;
    self->config = settings;
    sem_init(&self->available, 0, (unsigned)settings->buffers);
    if (!settings->buffers)
        return CHL_OK;
    /* A page apart, since a page can be pinned only once. */
    chl_array frame = shape_of(settings);
    const size_t pitch = chl_round_up((size_t)(frame.rows * frame.row_bytes), 4096) + 4096;
    CHL_TRY(chl_array_alloc(&self->frames, CHL_U8, settings->buffers, (int64_t)pitch, error));
    for (int i = 0; i < settings->buffers; i++) {
        frame.data = lend(self, i);
        fill(settings, &frame, i * frame.rows);
    }
    return CHL_OK;
}

static chl_status read_frame(void *state, chl_context *context, chl_frame *out, chl_error *error) {
    (void)context, (void)error;
    generator *self = state;
    const int buffers = (int)self->config->buffers;
    if (!buffers) {
        fill(self->config, &out->fields[CHL_FIELD_SAMPLES], out->first_row);
        return CHL_OK;
    }
    chl_semaphore_wait(&self->available);
    do {
        out->buffer = self->turn;
        self->turn = (self->turn + 1) % buffers;
    } while (atomic_exchange(&self->lent[out->buffer], true));
    return CHL_OK;
}

static void take_back(void *state, int buffer) {
    generator *self = state;
    atomic_store(&self->lent[buffer], false);
    sem_post(&self->available);
}

static void destroy(void *state) {
    generator *self = state;
    sem_destroy(&self->available);
    chl_free(self->frames.data);
    chl_free(self);
}

static const chl_backend cpu = {
    .create = create, .read = read_frame, .lend = lend, .take_back = take_back, .destroy = destroy};

const chl_operator chl_generate_operator = {
    CHL_OPERATOR("generate"),
    CHL_SOURCE_PORTS,
    .summary = "make test frames at a steady rate",
    .options = options,
    .config_bytes = sizeof(config),
    .plan_bytes = sizeof(config),
    .plan = plan,
    .cpu = &cpu,
};
