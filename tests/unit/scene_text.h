/* Scenes from text, for the tests of scene files. */
#ifndef CHL_TESTS_SCENE_TEXT_H
#define CHL_TESTS_SCENE_TEXT_H

#include "check.h"

#include "jobs/scene_file.h"

/* Each is followed by more of the radar's keys and a brace. */
#define PULSED                                                                                     \
    "pulses: 400\nsamples: 256\nradar: {carrier_hz: 9.6e9, sample_rate_hz: 120e6, prf_hz: 400, "   \
    "near_range_m: 5000, "
#define LFM PULSED "chirp_rate_hz_per_s: 50e12, pulse_s: 2e-6, "
#define FMCW                                                                                       \
    "radar: {waveform: fmcw, start_hz: 77e9, chirp_rate_hz_per_s: 60e12, sample_rate_hz: 2.5e6, "  \
    "chirp_period_s: 100e-6, samples: 101, "

/* Three lines. */
#define STRIPMAP LFM "speed_m_per_s: 150}\n"

#define WAVELENGTH_M (299792458 / 9.6e9)
#define DEGREE (CHL_PI / 180)

#define assert_vector(vector, east, north, up, tolerance)                                          \
    assert_near(chl_vector_length(chl_vector_minus(vector, (chl_vector){east, north, up})), 0,     \
                tolerance)

/* What was read last. */
extern chl_scene_file loaded;
extern const chl_scene *const scene;

const char *text_file(const char *name, const char *text);

/* `flags` are as for options_from. */
chl_status read_scene_with(const char *text, const char *flags);
chl_status read_scene(const char *text);

/* Whether that gave a warning with these words. */
bool warned(const char *words);

/* A number among the keys that a recording would carry; NAN if it is absent or not a number. */
double carried(const char *key);

/* A teardown for cmocka. */
int close_scene(void **state);

#endif
