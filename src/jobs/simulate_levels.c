#include "jobs/simulate_levels.h"

#include "radar/physics.h"

enum { GRID = 48, BINS = 16, HALVINGS = 20 };

/* A complex Gaussian's I or Q passes this many times its rms amplitude once in 1.3 million. */
#define CREST 3.5
#define HEADROOM 1.25

void chl_levels_add_target(chl_levels *levels, const chl_target *target, double power_w) {
    const double peak = sqrt(power_w * CHL_SQUARED_UV_PER_W) * (target->swerling ? CREST : 1);
    levels->strongest = fmax(levels->strongest, peak);
    levels->sum += peak;
    levels->sum_of_squares += peak * peak;
}

chl_vector chl_surface_point(const chl_surface *surface, double along_rows, double along_columns) {
    chl_vector point = surface->centre_m;
    point.x += (along_rows - 0.5) * (double)(surface->rows - 1) * surface->row_step_m;
    point.y += (along_columns - 0.5) * (double)(surface->columns - 1) * surface->column_step_m;
    return point;
}

/* How far the ground stays lit from `lit` in a direction, up to `most_m`. */
static double reach_m(const chl_scene *scene, const chl_moment *lit, chl_vector direction,
                      double most_m) {
    double inside_m = 0, outside_m = most_m;
    for (int i = 0; i < HALVINGS; i++) {
        const double middle_m = (inside_m + outside_m) / 2;
        const chl_vector point = chl_vector_step(lit->seen.position_m, middle_m, direction);
        const double pattern = chl_sight_point(scene, point, 1, lit->time_s).pattern;
        *(pattern > 0.05 * lit->seen.pattern ? &inside_m : &outside_m) = middle_m;
    }
    return outside_m;
}

/* The mean of the brightest band of rows or of columns, since the beam or the pulse may hold just
 * that. */
static double brightness(const chl_surface *surface) {
    if (!surface->reflectivity)
        return 1;
    double sums[2][BINS] = {{0}}, counts[2][BINS] = {{0}}, most = 0;
    for (int64_t row = 0; row < surface->rows; row++)
        for (int64_t column = 0; column < surface->columns; column++) {
            const int64_t bands[2] = {row * BINS / surface->rows, column * BINS / surface->columns};
            for (int axis = 0; axis < 2; axis++) {
                sums[axis][bands[axis]] += surface->reflectivity[row * surface->columns + column];
                counts[axis][bands[axis]]++;
            }
        }
    for (int axis = 0; axis < 2; axis++)
        for (int band = 0; band < BINS; band++)
            most = fmax(most, sums[axis][band] / fmax(counts[axis][band], 1));
    return most;
}

double chl_levels_add_surface(chl_levels *levels, const chl_scene *scene,
                              const chl_surface *surface, const chl_moment *lit) {
    const chl_vector centre = lit->seen.position_m;
    const chl_vector inward = chl_vector_minus(surface->centre_m, centre);
    const double half_x = (double)surface->rows * surface->row_step_m / 2;
    const double half_y = (double)surface->columns * surface->column_step_m / 2;
    const double west = reach_m(scene, lit, (chl_vector){-1, 0, 0}, half_x - inward.x);
    const double south = reach_m(scene, lit, (chl_vector){0, -1, 0}, half_y - inward.y);
    const double dx = (west + reach_m(scene, lit, (chl_vector){1, 0, 0}, half_x + inward.x)) / GRID;
    const double dy =
        (south + reach_m(scene, lit, (chl_vector){0, 1, 0}, half_y + inward.y)) / GRID;

    /* A sample holds the ground within one pulse's length, or for FMCW and steps all of it. */
    const bool tones = chl_radar_has_tones(&scene->radar);
    const double length = tones ? 1 : scene->radar.pulse_s * scene->radar.sample_rate_hz;
    const double span = tones ? 1 : (double)scene->samples + length;
    const double width = fmax(length, span / BINS);
    double bins[BINS + 2] = {0}, most_w = 0;
    for (int i = 0; i < GRID; i++)
        for (int j = 0; j < GRID; j++) {
            const chl_vector point = {centre.x - west + (i + 0.5) * dx,
                                      centre.y - south + (j + 0.5) * dy, centre.z};
            const chl_glimpse seen = chl_sight_point(scene, point, dx * dy, lit->time_s);
            if (chl_window_share(scene, seen.place) > 0 && isfinite(seen.power_w))
                bins[tones ? 0 : (int)((seen.place + length) / width)] += seen.power_w;
        }
    /* Ground that is shallower than a bin may fill it, or straddle two. */
    for (int bin = 0; bin <= BINS; bin++)
        most_w = fmax(most_w, bins[bin] + bins[bin + 1]);
    const double depth =
        fmin(hypot(GRID * dx, GRID * dy) / chl_sample_step_m(&scene->radar), width);
    const double power = most_w * (tones ? 1 : fmin(length / depth, 1)) * surface->sigma0 *
                         brightness(surface) * CHL_SQUARED_UV_PER_W;
    /* A gamma texture has the variance 1 / shape; allow for three deviations. */
    levels->clutter_power += power * (surface->shape ? 1 + 3 / sqrt(surface->shape) : 1);
    return power;
}

/* By Friis's equation, as if the antenna faced it when it is closest. */
static double interference_uv(const chl_watcher *watcher, const chl_interferer *interferer) {
    const chl_scene *scene = watcher->scene;
    const chl_platform *platform = scene->bistatic ? &scene->receiver_platform : &scene->platform;
    const double span_s = isinf(watcher->end_s) ? CHL_WATCH_S : watcher->end_s;
    double closest_m = INFINITY;
    for (int i = 0; i <= GRID; i++) {
        const double time_s = span_s * i / GRID;
        const chl_vector at =
            chl_vector_step(interferer->position_m, time_s, interferer->velocity_m_per_s);
        const chl_vector radar = chl_platform_fix(platform, time_s, false).position_m;
        closest_m = fmin(closest_m, chl_vector_length(chl_vector_minus(at, radar)));
    }
    const double wavelength_m = chl_wavelength_m(&scene->radar);
    return sqrt(interferer->eirp_w * platform->antenna.gain * CHL_SQUARED_UV_PER_W) * wavelength_m /
           (4 * CHL_PI * fmax(closest_m, wavelength_m));
}

double chl_levels_full_scale_uv(const chl_levels *levels, const chl_watcher *watcher) {
    const chl_scene *scene = watcher->scene;
    /* A few targets can all add in phase; many add like noise. */
    const double others = fmax(levels->sum_of_squares - levels->strongest * levels->strongest, 0);
    double peak = fmin(levels->sum, levels->strongest + CREST * sqrt(others));
    peak += CREST * sqrt(levels->clutter_power + scene->noise_w * CHL_SQUARED_UV_PER_W);
    for (int64_t i = 0; i < scene->interferer_count; i++)
        peak += interference_uv(watcher, &scene->interferers[i]);
    return peak > 0 ? HEADROOM * peak : 1;
}
