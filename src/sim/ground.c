#include "sim/ground.h"

#include "dsp/random.h"

typedef struct surface_job {
    const chl_scene *scene;
    uint32_t index; /* of the surface */
    chl_patch *patches;
    chl_grain *scatterers;   /* of all surfaces, */
    int64_t first_scatterer; /* of which this one's start here */
} surface_job;

static int64_t patches_in(const chl_surface *surface) {
    return chl_ceil_div(surface->rows, CHL_PATCH_SIDE) *
           chl_ceil_div(surface->columns, CHL_PATCH_SIDE);
}

int64_t chl_ground_patch_count(const chl_scene *scene) {
    int64_t count = 0;
    for (int64_t i = 0; i < scene->surface_count; i++)
        count += patches_in(&scene->surfaces[i]);
    return count;
}

int64_t chl_ground_scatterer_count(const chl_scene *scene) {
    int64_t count = 0;
    for (int64_t i = 0; i < scene->surface_count; i++)
        count += scene->surfaces[i].rows * scene->surfaces[i].columns;
    return count;
}

/* Gamma with a mean of 1, by Marsaglia and Tsang's rejection method. That needs a shape of 1 or
 * more, so it draws for shape + 1, which a uniform number to the power 1 / shape brings back. */
static double texture_of(const surface_job *job, double shape, int64_t square) {
    const double d = shape + 2.0 / 3, c = 1 / sqrt(9 * d);
    for (uint32_t attempt = 0;; attempt++) {
        const chl_bits bits =
            chl_draw(job->scene->seed, CHL_DRAW_TEXTURE, square, job->index, attempt);
        const double x = sqrt(2) * chl_gaussian(bits.a, bits.b).re, v = pow(1 + c * x, 3);
        if (v > 0 && -chl_exponential(bits.c) < x * x / 2 + d * (1 - v + log(v)))
            return d * v * exp(-chl_exponential(bits.d) / shape) / shape;
    }
}

/* The mean cross-section of one cell. */
static double rcs_of(const surface_job *job, const chl_surface *surface, int64_t row,
                     int64_t column) {
    double rcs_m2 = surface->sigma0 * surface->row_step_m * surface->column_step_m;
    if (surface->reflectivity)
        rcs_m2 *= surface->reflectivity[row * surface->columns + column];
    if (surface->shape > 0) {
        /* No square is smaller than a cell. */
        const double down = ((double)row + 0.5) * fmin(surface->row_step_m / surface->texture_m, 1);
        const double across =
            ((double)column + 0.5) * fmin(surface->column_step_m / surface->texture_m, 1);
        rcs_m2 *=
            texture_of(job, surface->shape, (int64_t)down * surface->columns + (int64_t)across);
    }
    return rcs_m2;
}

static void fill_patch(const void *argument, int64_t index, void *scratch) {
    (void)scratch;
    const surface_job *job = argument;
    const chl_surface *surface = &job->scene->surfaces[job->index];
    const int64_t across = chl_ceil_div(surface->columns, CHL_PATCH_SIDE);
    const int64_t top = index / across * CHL_PATCH_SIDE, left = index % across * CHL_PATCH_SIDE;
    const int64_t rows = chl_min(CHL_PATCH_SIDE, surface->rows - top);
    const int64_t columns = chl_min(CHL_PATCH_SIDE, surface->columns - left);
    const chl_vector offset_m = {
        (double)(2 * top + rows - surface->rows) / 2 * surface->row_step_m,
        (double)(2 * left + columns - surface->columns) / 2 * surface->column_step_m, 0};
    chl_patch *patch = &job->patches[index];
    *patch = (chl_patch){
        .centre_m = chl_vector_step(surface->centre_m, 1, offset_m),
        .radius_m =
            hypot((double)rows * surface->row_step_m, (double)columns * surface->column_step_m) / 2,
        .first = (int32_t)(job->first_scatterer + top * surface->columns + left * rows),
    };
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            const float magnitude = (float)sqrt(rcs_of(job, surface, top + row, left + column));
            if (magnitude == 0)
                continue;
            const chl_bits bits =
                chl_draw(job->scene->seed, CHL_DRAW_SPECKLE,
                         (top + row) * surface->columns + left + column, job->index, 0);
            const chl_cf32 speckle = chl_gaussian(bits.a, bits.b);
            job->scatterers[patch->first + patch->count++] = (chl_grain){
                (float)((double)(2 * row + 1 - rows) / 2 * surface->row_step_m),
                (float)((double)(2 * column + 1 - columns) / 2 * surface->column_step_m),
                (float)(sqrt(2) * surface->velocity_spread_m_per_s *
                        chl_gaussian(bits.c, bits.d).re),
                {magnitude * speckle.re, magnitude * speckle.im}};
        }
}

void chl_ground_fill(const chl_scene *scene, const chl_context *context, chl_patch *patches,
                     chl_grain *scatterers) {
    surface_job job = {scene, 0, patches, scatterers, 0};
    for (; job.index < scene->surface_count; job.index++) {
        const chl_surface *surface = &scene->surfaces[job.index];
        chl_parallel_for(context, patches_in(surface), fill_patch, &job);
        job.patches += patches_in(surface);
        job.first_scatterer += surface->rows * surface->columns;
    }
}
