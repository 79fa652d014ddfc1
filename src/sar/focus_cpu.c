/* The three passes of sar/stripmap.h on the CPU. */
#include "sar/focus_cpu.h"

#include "core/memory.h"
#include "device/context.h"
#include "dsp/passes.h"

#include <string.h>

typedef struct focuser {
    chl_sinc_pairs sinc; /* first, so that it is aligned */
    const chl_stripmap *plan;
    const chl_passes *passes;
    chl_radix azimuth;
    chl_row_filter range;
} focuser;

/* One frame's work. `spectra` and `image` are views of the same memory. */
typedef struct block_job {
    const focuser *self;
    chl_column_input in;
    chl_array spectra, image;
} block_job;

size_t chl_focus_cpu_state_bytes(const chl_stripmap *plan) {
    enum { TABLE_BYTES_PER_POINT = 20 };
    return sizeof(focuser) +
           TABLE_BYTES_PER_POINT * (size_t)(plan->azimuth_length + plan->range_length);
}

/* A row needs the filter's scratch, the filtered segment, and a copy of itself. */
size_t chl_focus_cpu_scratch_bytes(const chl_stripmap *plan) {
    const size_t strip = chl_strip_scratch_bytes(plan->azimuth_length);
    const size_t row =
        2 * chl_row_scratch_bytes(plan->range_length) + (size_t)plan->samples * sizeof(chl_cf32);
    return strip > row ? strip : row;
}

static void forward_strip(const void *job, int64_t strip, void *scratch) {
    const block_job *block = job;
    block->self->passes->forward_strip(&block->self->azimuth, &block->in, strip * CHL_STRIP_COLUMNS,
                                       &block->spectra, scratch);
}

static void focus_row(const void *job, int64_t index, void *scratch) {
    const block_job *block = job;
    const focuser *self = block->self;
    const chl_stripmap *plan = self->plan;
    const size_t part = chl_row_scratch_bytes(plan->range_length) / sizeof(chl_cf32);
    chl_cf32 *row = chl_array_row(&block->spectra, index), *filtered = (chl_cf32 *)scratch + part;
    /* A segment's pixels overwrite samples that the next segment reads. */
    const chl_cf32 *samples =
        plan->segments > 1 ? memcpy(filtered + part, row, (size_t)plan->samples * sizeof *row)
                           : row;

    for (int64_t segment = 0; segment < plan->segments; segment++) {
        const chl_segment work = chl_stripmap_segment(plan, self->azimuth.bins[index], segment);
        const int64_t first = segment * plan->segment_columns;
        const int64_t width = chl_min(plan->segment_columns, plan->columns - first);
        if (work.columns) {
            self->passes->filter_row(&self->range, samples + work.first_sample, work.samples,
                                     plan->algorithm == CHL_CSA ? &work.scaling : NULL,
                                     &work.filter, filtered, scratch);
            if (plan->algorithm == CHL_CSA)
                self->passes->rotate(filtered, work.columns, &work.azimuth, work.gain, row + first);
            else
                self->passes->resample(&self->sinc, filtered, work.position, work.step,
                                       work.columns, &work.azimuth, work.gain, row + first);
        }
        memset(row + first + work.columns, 0, (size_t)(width - work.columns) * sizeof *row);
    }
}

static void inverse_strip(const void *job, int64_t strip, void *scratch) {
    const block_job *block = job;
    block->self->passes->inverse_strip(&block->self->azimuth, strip * CHL_STRIP_COLUMNS,
                                       &block->image, scratch);
}

static chl_status execute(void *state, chl_context *context, const chl_frame *in,
                          const chl_frame *out, const void *parameters, chl_error *error) {
    (void)error;
    const focuser *self = state;
    const chl_stripmap *plan = self->plan;
    block_job job = {
        .self = self,
        .in = {in->fields[CHL_FIELD_SAMPLES], in->fields[CHL_FIELD_GAIN], plan->bias,
               ((const chl_block *)parameters)->first_row},
        .spectra = out->fields[CHL_FIELD_SAMPLES],
        .image = out->fields[CHL_FIELD_SAMPLES],
    };
    job.spectra.rows = plan->azimuth_length;
    job.spectra.columns = plan->samples;
    chl_parallel_for(context, chl_ceil_div(plan->samples, CHL_STRIP_COLUMNS), forward_strip, &job);
    chl_parallel_for(context, plan->azimuth_length, focus_row, &job);
    chl_parallel_for(context, chl_ceil_div(plan->columns, CHL_STRIP_COLUMNS), inverse_strip, &job);
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    (void)context;
    const chl_stripmap *plan = planned;
    focuser *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    self->plan = plan;
    self->passes = chl_passes_for(chl_simd_best());
    if (plan->algorithm == CHL_RDA)
        chl_sinc_pairs_fill(&self->sinc, chl_stripmap_occupancy(plan));
    CHL_TRY(chl_radix_create(plan->azimuth_length, &self->azimuth, error));

    float *weights = chl_alloc((size_t)plan->range_length, sizeof *weights, error);
    if (!weights)
        return CHL_FAILED;
    chl_stripmap_weights(plan, weights);
    const chl_status status =
        chl_row_filter_create(self->passes, plan->range_length, weights, &self->range, error);
    chl_free(weights);
    return status;
}

static void destroy(void *state) {
    focuser *self = state;
    chl_radix_destroy(&self->azimuth);
    chl_row_filter_destroy(&self->range);
    chl_free(self);
}

const chl_backend chl_focus_cpu = {.create = create, .execute = execute, .destroy = destroy};
