#include "radar/design.h"

#include "core/text.h"
#include "radar/channels.h"
#include "radar/physics.h"

#include <inttypes.h>
#include <string.h>

#define RADAR_OPTION(field, of_kind) CHL_OPTION(chl_radar, field, of_kind)

const chl_option chl_design_options[] = {
    {CHL_OPTION(chl_design, waveform, CHOICE),
     "the modulation: lfm or fmcw for chirps, a phase code, samples from a file, or stepped "
     "frequencies",
     .choices = "lfm|fmcw|barker|frank|p4|mls|phase_code|file|stepped", .fallback = "lfm"},
    {CHL_OPTION(chl_design, code_length, INTEGER), "the chips that fill the pulse", .min = 2,
     .max = CHL_MAX_PULSE_LENGTH},
    {CHL_OPTION(chl_design, code_phases_deg, LIST), "the phase of each chip", "deg", .min = -1e9,
     .max = 1e9},
    {CHL_OPTION(chl_design, waveform_file, PATH),
     "the pulse, as one row or column of complex samples at sample_rate_hz", "FILE"},
    {CHL_OPTION(chl_design, waveform_samples, LIST), "the same in place, as a list of [I, Q]",
     .min = -1e30, .max = 1e30},
    {RADAR_OPTION(start_hz, REAL), "the frequency at the start of a ramp, or of the first step",
     "Hz", .min = 1e6, .max = 3e12},
    {RADAR_OPTION(step_hz, REAL), "from one stepped frequency to the next", "Hz", .min = -1e11,
     .max = 1e11},
    {RADAR_OPTION(chirp_period_s, REAL),
     "from the start of one ramp to the next, whichever transmitter sends it", "s", .min = 1e-7,
     .max = 10},
    {RADAR_OPTION(adc_start_s, REAL), "from the start of a ramp to its first sample", "s",
     .fallback = "0", .min = 0, .max = 10},
    {RADAR_OPTION(samples, INTEGER), "complex samples in a chirp, or stepped frequencies", .min = 1,
     .max = CHL_MAX_SAMPLES},
    {RADAR_OPTION(loops, INTEGER), "pulses, or rounds of all transmitters, in a frame",
     .fallback = "128", .min = 1, .max = CHL_MAX_LOOPS},
    {CHL_OPTION(chl_design, loop_period_s, REAL),
     "from the start of one round of all transmitters to the next; without it, there is no pause",
     "s", .min = 1e-7, .max = 10},
    {RADAR_OPTION(frame_period_s, REAL),
     "from the start of one frame to the next; without it, there is no pause", "s", .min = 1e-7,
     .max = 1e5},
    {RADAR_OPTION(transmitters, INTEGER), "transmitters, which fire in turn", .fallback = "1",
     .min = 1, .max = CHL_MAX_ELEMENTS},
    {RADAR_OPTION(receivers, INTEGER), "receivers, which all sample at once", .fallback = "1",
     .min = 1, .max = CHL_MAX_ELEMENTS},
    {RADAR_OPTION(element_spacing_m, REAL),
     "between the elements of a line across the platform; by default half a wavelength", "m",
     .min = 1e-6, .max = 1e3},
    {RADAR_OPTION(transmitter_positions_m, VECTORS),
     "each transmitter's place on the platform: x forward, y left, z up", "m", .min = -1e4,
     .max = 1e4},
    {RADAR_OPTION(receiver_positions_m, VECTORS), "each receiver's place on the platform", "m",
     .min = -1e4, .max = 1e4},
    {RADAR_OPTION(unknown_positions, FLAG),
     "where the elements are is not known, so no angles can be measured"},
    {CHL_OPTION(chl_design, transmitter_masks, LIST),
     "which of a board's antennas each transmitter is: 1 for TX1, 2 for TX2, 4 for TX3, or a sum",
     .min = 1, .max = UINT32_MAX},
    {CHL_OPTION(chl_design, receiver_mask, INTEGER),
     "which of a board's receivers are in use, in the same way", .min = 1, .max = UINT32_MAX},
    {RADAR_OPTION(transmitter_codes, LIST),
     "for transmitters that fire together: a row for each chirp of a loop, with each one's factor",
     .min = -1e3, .max = 1e3},
    {RADAR_OPTION(channel_calibration, LIST),
     "a factor [I, Q] for each pair of a transmitter and a receiver, which corrects its raw "
     "samples",
     .min = -1e9, .max = 1e9},
    {RADAR_OPTION(range_bias_m, REAL), "how much too long measured ranges are", "m", .min = -1e6,
     .max = 1e6},
    {RADAR_OPTION(sampling, CHOICE),
     "real for a converter without Q; image_band if the upper half of the bins are negative beats",
     .choices = CHL_SAMPLING_CHOICES},
    {RADAR_OPTION(side, CHOICE), "to which a moving radar's antenna looks",
     .choices = CHL_LOOKING_CHOICES},
    {RADAR_OPTION(sweep, CHOICE),
     "triangle if every second ramp runs back from where the one before it ended",
     .choices = "sawtooth|triangle"},
    {0},
};

const chl_option *const chl_design_tables[] = {chl_design_options, chl_radar_options, NULL};

/* Sets of waveforms. */
enum {
    LFM = 1 << CHL_MODULATION_LFM,
    FMCW = 1 << CHL_MODULATION_FMCW,
    NAMED_CODE = 1 << CHL_MODULATION_BARKER | 1 << CHL_MODULATION_FRANK | 1 << CHL_MODULATION_P4 |
                 1 << CHL_MODULATION_MLS,
    OWN_CODE = 1 << CHL_MODULATION_PHASE_CODE,
    SAMPLED = 1 << CHL_MODULATION_FILE,
    PULSED = LFM | NAMED_CODE | OWN_CODE | SAMPLED,
    STEPPED = 1 << CHL_MODULATION_STEPPED,
    ANY = PULSED | FMCW | STEPPED,
};

/* Which waveforms must have each key, and which others may. */
static const struct {
    const char *key;
    int needed_by, optional_for;
} uses[] = {
    {"waveform", 0, ANY},
    {"carrier_hz", PULSED, 0},
    {"start_hz", FMCW | STEPPED, 0},
    {"step_hz", STEPPED, 0},
    {"sample_rate_hz", PULSED | FMCW, 0},
    {"prf_hz", PULSED, STEPPED},
    {"chirp_rate_hz_per_s", LFM | FMCW, 0},
    {"pulse_s", PULSED & ~SAMPLED, 0},
    {"code_length", NAMED_CODE, 0},
    {"code_phases_deg", OWN_CODE, 0},
    {"waveform_file", 0, SAMPLED},
    {"waveform_samples", 0, SAMPLED},
    {"near_range_m", PULSED, 0},
    {"chirp_period_s", FMCW, 0},
    {"adc_start_s", 0, FMCW},
    {"samples", FMCW | STEPPED, 0},
    {"loops", 0, ANY},
    {"loop_period_s", 0, FMCW},
    {"frame_period_s", 0, PULSED | FMCW},
    {"transmitters", 0, FMCW},
    {"receivers", 0, ANY},
    {"element_spacing_m", 0, ANY},
    {"transmitter_positions_m", 0, ANY},
    {"receiver_positions_m", 0, ANY},
    {"unknown_positions", 0, ANY},
    {"transmitter_masks", 0, ANY},
    {"receiver_mask", 0, ANY},
    {"transmitter_codes", 0, FMCW},
    {"channel_calibration", 0, ANY},
    {"range_bias_m", 0, ANY},
    {"sampling", 0, FMCW},
    {"sweep", 0, FMCW},
    {"side", 0, ANY},
    {"speed_m_per_s", 0, ANY},
    {"doppler_centroid_hz", 0, ANY},
    {"doppler_bandwidth_hz", 0, ANY},
    {"antenna_length_m", 0, ANY},
    {"pulse_gain_db", 0, LFM},
    {"stop_and_go", 0, ANY},
};

static bool has_key(chl_modulation waveform, size_t use) {
    return (uses[use].needed_by | uses[use].optional_for) >> waveform & 1;
}

/* Fills `row` with a table of one key, as any radar has it. */
static const chl_option *table_of(const char *key, chl_option row[static 2]) {
    row[0] = *chl_tables_find(chl_design_tables, key);
    row[1] = (chl_option){0};
    row->required = false;
    if (!strcmp(key, "speed_m_per_s")) { /* the narrower range is that of focusing */
        row->min = 0;
        row->max = CHL_MAX_SPEED_M_PER_S;
    }
    return row;
}

chl_status chl_design_refuse_strays(const chl_options *options, chl_modulation waveform,
                                    chl_error *error) {
    const chl_setting *named = chl_options_find(options, "waveform");
    for (size_t i = 0; i < CHL_COUNT(uses); i++) {
        const chl_setting *setting = chl_options_find(options, uses[i].key);
        /* A recording's own fields, which have no line, give even FMCW a carrier. */
        if (setting && setting->line && !has_key(waveform, i))
            return chl_options_refuse(options, uses[i].key, error,
                                      "does not apply to the waveform %s",
                                      named ? named->value : "lfm, which is the default");
    }
    return CHL_OK;
}

static chl_status bind_keys(const chl_options *options, const char *place, chl_design *design,
                            chl_error *error) {
    chl_option row[2];
    CHL_TRY(chl_table_bind(table_of("waveform", row), options, design, error));
    CHL_TRY(chl_design_refuse_strays(options, design->waveform, error));
    char missing[256] = "";
    for (size_t i = 0; i < CHL_COUNT(uses); i++) {
        const chl_setting *setting = chl_options_find(options, uses[i].key);
        CHL_TRY(chl_table_bind(table_of(uses[i].key, row),
                               has_key(design->waveform, i) ? options : NULL, design, error));
        if (!setting && uses[i].needed_by >> design->waveform & 1)
            chl_text_append(missing, sizeof missing, "%s%s", missing[0] ? ", " : "", uses[i].key);
    }
    if (design->waveform == CHL_MODULATION_FILE && !design->waveform_file &&
        !design->waveform_samples)
        chl_text_append(missing, sizeof missing, "%swaveform_file", missing[0] ? ", " : "");
    return missing[0] ? chl_fail(error, CHL_INVALID, "%s: missing %s", place, missing) : CHL_OK;
}

/* A list of positions says how many elements there are. */
static chl_status count_elements(const chl_options *options, const char *count_key,
                                 const char *list_key, const char *list, int64_t *count,
                                 chl_error *error) {
    if (!list)
        return CHL_OK;
    const int64_t listed = chl_list_vectors(list, NULL);
    if (chl_options_find(options, count_key) && listed != *count)
        return chl_options_refuse(options, list_key, error,
                                  "expected %" PRId64 " positions, as %s says, found %" PRId64,
                                  *count, count_key, listed);
    *count = listed;
    return CHL_OK;
}

static chl_status bind_array(const chl_options *options, chl_design *design, chl_error *error) {
    chl_radar *radar = &design->radar;
    CHL_TRY(count_elements(options, "transmitters", "transmitter_positions_m",
                           radar->transmitter_positions_m, &radar->transmitters, error));
    CHL_TRY(count_elements(options, "receivers", "receiver_positions_m",
                           radar->receiver_positions_m, &radar->receivers, error));
    if (design->waveform != CHL_MODULATION_FMCW && radar->transmitters > 1)
        return chl_options_refuse(options, "transmitter_positions_m", error,
                                  "only fmcw has several transmitters; found %" PRId64,
                                  radar->transmitters);
    if (radar->receiver_positions_m && !isnan(radar->element_spacing_m))
        return chl_options_refuse(options, "element_spacing_m", error,
                                  "give this or receiver_positions_m, not both");
    if (radar->transmitters * radar->receivers <= CHL_MAX_ELEMENTS)
        return CHL_OK;
    const char *key = radar->receiver_positions_m ? "receiver_positions_m"
                      : radar->receivers > 1      ? "receivers"
                                                  : "transmitter_positions_m";
    return chl_options_refuse(options, key, error,
                              "%" PRId64 " transmitters and %" PRId64
                              " receivers make more than the limit of %d channels",
                              radar->transmitters, radar->receivers, CHL_MAX_ELEMENTS);
}

static void complete_steps(chl_radar *radar) {
    if (isnan(radar->prf_hz))
        radar->prf_hz = 1;
    radar->carrier_hz = radar->start_hz + radar->step_hz * (double)(radar->samples - 1) / 2;
    radar->pulse_s = 1 / radar->prf_hz;
    radar->sample_rate_hz = (double)radar->samples * radar->prf_hz;
    radar->chirp_rate_hz_per_s = radar->step_hz * radar->sample_rate_hz;
    radar->near_range_m = 0;
}

chl_status chl_design_bind(const chl_options *options, const char *place, chl_design *design,
                           chl_error *error) {
    *design = (chl_design){0};
    CHL_TRY(bind_keys(options, place, design, error));
    CHL_TRY(bind_array(options, design, error));
    chl_radar *radar = &design->radar;
    radar->waveform = design->waveform == CHL_MODULATION_LFM       ? CHL_WAVEFORM_LFM
                      : design->waveform == CHL_MODULATION_FMCW    ? CHL_WAVEFORM_FMCW
                      : design->waveform == CHL_MODULATION_STEPPED ? CHL_WAVEFORM_STEPPED
                      : design->waveform == CHL_MODULATION_FILE    ? CHL_WAVEFORM_FILE
                                                                   : CHL_WAVEFORM_CODE;
    if (isnan(radar->speed_m_per_s))
        radar->speed_m_per_s = 0;
    if (isnan(radar->range_bias_m))
        radar->range_bias_m = 0;
    if (radar->waveform == CHL_WAVEFORM_FMCW) {
        const double middle_s =
            radar->adc_start_s + (double)(radar->samples - 1) / (2 * radar->sample_rate_hz);
        radar->carrier_hz = radar->start_hz + radar->chirp_rate_hz_per_s * middle_s;
        radar->prf_hz =
            1 / fmax(design->loop_period_s, radar->chirp_period_s * (double)radar->transmitters);
        radar->pulse_s = (double)radar->samples / radar->sample_rate_hz;
        radar->near_range_m = 0;
    }
    if (radar->waveform == CHL_WAVEFORM_STEPPED)
        complete_steps(radar);
    return CHL_OK;
}

chl_status chl_design_check_frames(const chl_options *options, const chl_radar *radar,
                                   chl_error *error) {
    const double chirps_s = (double)radar->loops / radar->prf_hz;
    if (radar->frame_period_s * CHL_ROUNDING_SLACK < chirps_s)
        return chl_options_refuse(
            options, "frame_period_s", error,
            "%g s is shorter than the frame's %" PRId64 " chirps, which take %g s",
            radar->frame_period_s, radar->loops * radar->transmitters, chirps_s);
    if (radar->frame_period_s > 0 && chl_radar_is_imaging(radar))
        return chl_options_refuse(options, "frame_period_s", error,
                                  "does not apply to a moving radar with pulses and one channel, "
                                  "which makes images");
    return CHL_OK;
}

static chl_status check_fmcw(const chl_options *options, const chl_design *design,
                             chl_error *error) {
    const chl_radar *radar = &design->radar;
    const double loop_s = radar->chirp_period_s * (double)radar->transmitters;
    const double end_s = radar->adc_start_s + radar->pulse_s;
    if (end_s > radar->chirp_period_s * CHL_ROUNDING_SLACK)
        return chl_options_refuse(options, "samples", error,
                                  "%" PRId64 " samples at %g Hz from adc_start_s = %g end at %g s, "
                                  "after chirp_period_s = %g",
                                  radar->samples, radar->sample_rate_hz, radar->adc_start_s, end_s,
                                  radar->chirp_period_s);
    if (design->loop_period_s * CHL_ROUNDING_SLACK < loop_s)
        return chl_options_refuse(
            options, "loop_period_s", error,
            "%g s is shorter than a chirp of each transmitter, which take %g s",
            design->loop_period_s, loop_s);
    CHL_TRY(chl_design_check_frames(options, radar, error));
    /* A slope in MHz per microsecond, as sensors take it, sweeps next to nothing. */
    const double sweep_hz = fabs(radar->chirp_rate_hz_per_s) * end_s;
    if (sweep_hz * radar->chirp_period_s < 1 ||
        sweep_hz > radar->start_hz * (radar->chirp_rate_hz_per_s > 0 ? 20 : 1))
        return chl_options_refuse(options, "chirp_rate_hz_per_s", error,
                                  "by its last sample the ramp sweeps %g Hz from start_hz = %g; is "
                                  "one of them in another unit?",
                                  sweep_hz, radar->start_hz);
    return CHL_OK;
}

static chl_status check_triangle(const chl_options *options, const chl_radar *radar,
                                 chl_error *error) {
    const int64_t chirps = radar->loops * radar->transmitters;
    if (radar->transmitter_codes)
        return chl_options_refuse(options, "sweep", error,
                                  "triangle does not go with transmitter_codes, since ramps of "
                                  "opposite slopes cannot be decoded together");
    if (radar->frame_period_s > 0 && chirps % 2)
        return chl_options_refuse(
            options, "sweep", error,
            "triangle needs an even number of ramps in a frame, found %" PRId64, chirps);
    if (chl_ramp_of(radar, 1).start_hz <= 0)
        return chl_options_refuse(options, "sweep", error, "the triangle would turn at %g Hz",
                                  chl_ramp_of(radar, 1).start_hz);
    return CHL_OK;
}

static chl_status check_steps(const chl_options *options, const chl_radar *radar,
                              chl_error *error) {
    const double last_hz = 2 * radar->carrier_hz - radar->start_hz;
    if (radar->samples < 2)
        return chl_options_refuse(options, "samples", error, "expected two steps or more");
    if (fabs(radar->step_hz) < 100 || last_hz <= 0)
        return chl_options_refuse(options, "step_hz", error,
                                  "the steps run from %.12g to %.12g Hz; is it in another unit?",
                                  radar->start_hz, last_hz);
    return CHL_OK;
}

chl_status chl_design_check(const chl_options *options, const chl_design *design,
                            chl_error *error) {
    const chl_radar *radar = &design->radar;
    CHL_TRY(chl_design_check_channels(options, design, error));
    if (radar->sweep == CHL_SWEEP_TRIANGLE)
        CHL_TRY(check_triangle(options, radar, error));
    if (radar->waveform == CHL_WAVEFORM_FMCW)
        return check_fmcw(options, design, error);
    if (radar->waveform == CHL_WAVEFORM_STEPPED)
        return check_steps(options, radar, error);
    CHL_TRY(chl_design_check_frames(options, radar, error));
    const double chip_rate_hz = (double)design->code_length / radar->pulse_s;
    if (radar->waveform == CHL_WAVEFORM_CODE &&
        chip_rate_hz > radar->sample_rate_hz * CHL_ROUNDING_SLACK)
        return chl_options_refuse(options, "pulse_s", error,
                                  "%" PRId64 " chips in %g s come at %g Hz, faster than "
                                  "sample_rate_hz = %g",
                                  design->code_length, radar->pulse_s, chip_rate_hz,
                                  radar->sample_rate_hz);
    if (chip_rate_hz > radar->carrier_hz)
        return chl_options_refuse(options, "carrier_hz", error,
                                  "%g Hz is below the pulse's bandwidth of %g Hz; is it in another "
                                  "unit?",
                                  radar->carrier_hz, chip_rate_hz);
    const char *key = chl_radar_implausible_pulse(radar, error);
    if (key && radar->waveform == CHL_WAVEFORM_FILE)
        key = design->waveform_file ? "waveform_file" : "waveform_samples";
    if (!key && radar->waveform == CHL_WAVEFORM_LFM && chl_radar_is_imaging(radar))
        key = chl_radar_implausible_flight(radar, error);
    return key ? chl_setting_blame(chl_options_find(options, key), error) : CHL_OK;
}

static void place_line(const char *list, int64_t count, double step_m, chl_vector *places_m) {
    if (list)
        chl_list_vectors(list, &places_m->x);
    for (int64_t i = 0; i < count && !list; i++)
        places_m[i] = (chl_vector){0, (double)i * step_m, 0};
}

/* An element further towards +y is nearer to a target on that side. That raises the phase of a
 * pulse's echo, but lowers that of a beat. */
void chl_radar_place_elements(const chl_radar *radar, chl_vector *transmitters_m,
                              chl_vector *receivers_m) {
    const double spacing_m =
        isnan(radar->element_spacing_m) ? chl_wavelength_m(radar) / 2 : radar->element_spacing_m;
    const double step_m = radar->waveform == CHL_WAVEFORM_FMCW ? -spacing_m : spacing_m;
    place_line(radar->transmitter_positions_m, radar->transmitters,
               step_m * (double)radar->receivers, transmitters_m);
    place_line(radar->receiver_positions_m, radar->receivers, step_m, receivers_m);
}

void chl_design_to_json(const chl_design *design, json_t *object) {
    chl_option row[2];
    for (size_t i = 0; i < CHL_COUNT(uses); i++)
        if (has_key(design->waveform, i))
            chl_table_to_json(table_of(uses[i].key, row), design, object);
    /* Few radars have these, so they are said only where they matter. */
    if (!design->radar.unknown_positions)
        json_object_del(object, "unknown_positions");
    if (!design->receiver_mask)
        json_object_del(object, "receiver_mask");
    if (design->radar.range_bias_m == 0)
        json_object_del(object, "range_bias_m");
    if (design->radar.sampling == CHL_SAMPLING_COMPLEX)
        json_object_del(object, "sampling");
    if (chl_radar_has_tones(&design->radar) && isnan(design->radar.doppler_centroid_hz))
        json_object_del(object, "doppler_centroid_hz");
    if (!design->radar.side)
        json_object_del(object, "side");
    if (design->radar.sweep == CHL_SWEEP_SAWTOOTH)
        json_object_del(object, "sweep");
}
