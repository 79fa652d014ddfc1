#include "radar/radar.h"

#include "radar/physics.h"

const chl_option chl_radar_options[] = {
    {CHL_OPTION(chl_radar, waveform, CHOICE), "the pulse's modulation: lfm is a linear chirp",
     .choices = "lfm", .fallback = "lfm"},
    {CHL_OPTION(chl_radar, carrier_hz, REAL), "the frequency at the centre of the chirp", "Hz",
     .min = 1e6, .max = 3e12, .required = true},
    {CHL_OPTION(chl_radar, sample_rate_hz, REAL), "complex samples per second within a pulse", "Hz",
     .min = 1e4, .max = 2e11, .required = true},
    {CHL_OPTION(chl_radar, prf_hz, REAL), "pulses per second", "Hz", .min = 0.1, .max = 1e7,
     .required = true},
    {CHL_OPTION(chl_radar, chirp_rate_hz_per_s, REAL),
     "the chirp's slope in the samples: negative if the frequency falls", "Hz/s", .min = -1e20,
     .max = 1e20, .required = true},
    {CHL_OPTION(chl_radar, pulse_s, REAL), "the length of the pulse", "s", .min = 1e-10, .max = 0.1,
     .required = true},
    {CHL_OPTION(chl_radar, near_range_m, REAL),
     "c/2 times the delay from the start of the pulse to the first sample", "m", .min = 0,
     .max = 1e8, .required = true},
    {CHL_OPTION(chl_radar, speed_m_per_s, REAL),
     "the platform's speed; from orbit, the effective speed", "m/s", .min = 1e-3, .max = 2e4,
     .required = true},
    {CHL_OPTION(chl_radar, doppler_centroid_hz, REAL_OR_AUTO),
     "the Doppler frequency at the beam's centre, whole PRFs included; auto measures it", "Hz",
     .fallback = "auto"},
    {CHL_OPTION(chl_radar, doppler_bandwidth_hz, REAL),
     "the Doppler band to keep; by default the PRF, or the beam's band under a window", "Hz",
     .min = 1e-3, .max = 1e7},
    {CHL_OPTION(chl_radar, antenna_length_m, REAL),
     "the antenna's length along the track; without it, the beam is measured from the echoes", "m",
     .min = 1e-3, .max = 100},
    {CHL_OPTION(chl_radar, pulse_gain_db, PATH),
     "a text file with a gain in dB for each pulse, which is multiplied by 10^(dB/20)", "FILE"},
    {CHL_OPTION(chl_radar, stop_and_go, FLAG),
     "the echoes come from a simulator that holds the platform still while they fly"},
    {0},
};

const char *chl_radar_implausible_pulse(const chl_radar *radar, chl_error *error) {
    const double bandwidth_hz = chl_bandwidth_hz(radar);
    if (radar->pulse_s * radar->prf_hz > 1) {
        chl_error_set(error, "a pulse of %g s is longer than its period, 1 / prf_hz = %g s",
                      radar->pulse_s, 1 / radar->prf_hz);
        return "pulse_s";
    }
    if (radar->pulse_s * radar->sample_rate_hz < 2) {
        chl_error_set(error, "a pulse of %g s is under two samples long at sample_rate_hz = %g",
                      radar->pulse_s, radar->sample_rate_hz);
        return "pulse_s";
    }
    if (bandwidth_hz > 1.05 * radar->sample_rate_hz || bandwidth_hz * radar->pulse_s < 1) {
        chl_error_set(error,
                      "in pulse_s = %g the chirp sweeps %g Hz; expected between 1 / pulse_s and "
                      "sample_rate_hz = %g; is one of them in another unit?",
                      radar->pulse_s, bandwidth_hz, radar->sample_rate_hz);
        return "chirp_rate_hz_per_s";
    }
    if (bandwidth_hz > radar->carrier_hz) {
        chl_error_set(error,
                      "%g Hz is below the chirp's bandwidth of %g Hz; is it in another unit?",
                      radar->carrier_hz, bandwidth_hz);
        return "carrier_hz";
    }
    return NULL;
}

const char *chl_radar_implausible_flight(const chl_radar *radar, chl_error *error) {
    const double max_centroid_hz = 0.9 * chl_max_doppler_hz(radar);
    /* Nothing flies at orbital speed in the air: this catches a range in kilometres. */
    if (radar->speed_m_per_s > 3000 && radar->near_range_m < 20e3) {
        chl_error_set(error, "%g m is too near for speed_m_per_s = %g; is it in kilometres?",
                      radar->near_range_m, radar->speed_m_per_s);
        return "near_range_m";
    }
    /* And nothing slow sees that far: this catches a speed in kilometres per second. */
    if (radar->speed_m_per_s < 20 && radar->near_range_m > 200e3) {
        chl_error_set(error, "%g m/s is too slow for near_range_m = %g; is it in km/s?",
                      radar->speed_m_per_s, radar->near_range_m);
        return "speed_m_per_s";
    }
    /* Even a lone antenna of 100 m spreads Doppler over 2 v / 100 m. */
    if (radar->speed_m_per_s / radar->prf_hz > 50) {
        chl_error_set(error, "at %g Hz the platform moves %g m between pulses; is it in kHz?",
                      radar->prf_hz, radar->speed_m_per_s / radar->prf_hz);
        return "prf_hz";
    }
    if (fabs(radar->doppler_centroid_hz) > max_centroid_hz) {
        chl_error_set(error, "expected within +-%g Hz (64 degrees of squint), found %g",
                      max_centroid_hz, radar->doppler_centroid_hz);
        return "doppler_centroid_hz";
    }
    if (radar->doppler_bandwidth_hz > radar->prf_hz) {
        chl_error_set(error, "expected at most prf_hz = %g, found %g", radar->prf_hz,
                      radar->doppler_bandwidth_hz);
        return "doppler_bandwidth_hz";
    }
    return NULL;
}

chl_status chl_radar_bind(const chl_options *options, chl_radar *radar, chl_error *error) {
    *radar = (chl_radar){.transmitters = 1, .receivers = 1, .loops = 1, .frame_period_s = NAN};
    CHL_TRY(chl_table_bind(chl_radar_options, options, radar, error));
    const char *key = chl_radar_implausible_pulse(radar, error);
    if (!key)
        key = chl_radar_implausible_flight(radar, error);
    return key ? chl_setting_blame(chl_options_find(options, key), error) : CHL_OK;
}

double chl_pulse_time_s(const chl_radar *radar, int64_t pulse) {
    if (!(radar->frame_period_s > 0))
        return (double)pulse / radar->prf_hz;
    const int64_t frame = pulse / radar->loops;
    return (double)frame * radar->frame_period_s + (double)(pulse % radar->loops) / radar->prf_hz;
}

double chl_frame_middle_s(const chl_radar *radar, int64_t loops) {
    const double last_turn_s =
        radar->transmitters > 1 ? (double)(radar->transmitters - 1) * radar->chirp_period_s : 0;
    return ((double)(loops - 1) / radar->prf_hz + last_turn_s) / 2;
}

chl_grid chl_echo_grid(const chl_radar *radar) {
    if (chl_radar_has_tones(radar))
        return (chl_grid){.time_step_s = 1 / radar->prf_hz};
    return (chl_grid){0, 1 / radar->prf_hz, radar->near_range_m, chl_sample_step_m(radar)};
}

bool chl_radar_is_imaging(const chl_radar *radar) {
    return radar->waveform == CHL_WAVEFORM_STEPPED ||
           (radar->waveform != CHL_WAVEFORM_FMCW && radar->receivers == 1 &&
            radar->speed_m_per_s > 0);
}

chl_status chl_radar_refuse_imaging_only(const chl_radar *radar, chl_error *error) {
    if (radar->waveform != CHL_WAVEFORM_STEPPED && radar->sweep != CHL_SWEEP_TRIANGLE)
        return CHL_OK;
    return chl_fail(error, CHL_INVALID,
                    "the radar has %s, which is only for images; use `chirpline focus`, or the "
                    "upsample stage",
                    radar->sweep == CHL_SWEEP_TRIANGLE ? "sweep: triangle" : "waveform: stepped");
}
