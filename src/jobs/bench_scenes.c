#include "jobs/bench_scenes.h"

#include "radar/physics.h"

static void start_scene(chl_bench_scene *self, chl_radar radar, int64_t pulses, int64_t samples) {
    radar.carrier_hz = 9.6e9;
    radar.transmitters = 1;
    radar.loops = 128;
    radar.frame_period_s = NAN;
    *self = (chl_bench_scene){0};
    self->scene = (chl_scene){
        .radar = radar,
        .pulses = pulses,
        .samples = samples,
        .transmitters_m = self->elements_m,
        .receivers_m = self->elements_m,
        .platform = {.velocity_m_per_s = {radar.speed_m_per_s, 0, 0}, .antenna = {.gain = 1000}},
        .power_w = 1000,
        .noise_w = 1e-13,
        .adc_bits = 16,
        .full_scale_uv = 2000,
    };
}

void chl_bench_movers(chl_bench_scene *self, int64_t frames) {
    const chl_radar radar = {.sample_rate_hz = 20e6,
                             .prf_hz = 2000,
                             .chirp_rate_hz_per_s = 3.2e11,
                             .pulse_s = 50e-6,
                             .near_range_m = 7500,
                             .receivers = CHL_BENCH_CHANNELS};
    start_scene(self, radar, 128 * frames, 9000);
    for (int i = 0; i < CHL_BENCH_CHANNELS; i++)
        self->elements_m[i].y = i * chl_wavelength_m(&self->scene.radar) / 2;
    /* Evenly through the window, so that every echo is whole. */
    for (int i = 0; i < CHL_BENCH_TARGETS; i++) {
        const double range_m = 8000 + 920 * i, azimuth = sin(i);
        self->legs[i] = (chl_leg){0,
                                  {range_m * cos(azimuth), range_m * sin(azimuth), 0},
                                  {12 * cos(3 * i), 9 * sin(5 * i), 0}};
        self->targets[i] =
            (chl_target){.rcs_m2 = 10, .vanish_s = INFINITY, .first_leg = i, .leg_count = 1};
    }
    self->scene.targets = self->targets;
    self->scene.legs = self->legs;
    self->scene.target_count = self->scene.leg_count = CHL_BENCH_TARGETS;
}

void chl_bench_ground(chl_bench_scene *self, int64_t pulses) {
    const chl_radar radar = {.sample_rate_hz = 120e6,
                             .prf_hz = 1000,
                             .chirp_rate_hz_per_s = 12e12,
                             .pulse_s = 1000 / 120e6,
                             .near_range_m = 20e3,
                             .speed_m_per_s = 150,
                             .receivers = 1};
    start_scene(self, radar, pulses, 4096);
    self->surface = (chl_surface){.centre_m = {300, 21900, 0},
                                  .rows = 1000,
                                  .columns = 1000,
                                  .row_step_m = 1,
                                  .column_step_m = 3.6,
                                  .sigma0 = 0.01};
    self->scene.surfaces = &self->surface;
    self->scene.surface_count = 1;
}
