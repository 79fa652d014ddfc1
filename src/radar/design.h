/* The keys of any kind of radar: those of a stripmap radar, and the ones that other waveforms and
 * arrays add. */
#ifndef CHL_RADAR_DESIGN_H
#define CHL_RADAR_DESIGN_H

#include "radar/radar.h"
#include "radar/vector.h"

#define CHL_MAX_PULSE_LENGTH 65536 /* a code's chips, or a file's samples */
#define CHL_MAX_ELEMENTS 4096      /* transmitters times receivers */
#define CHL_MAX_SAMPLES 16777216   /* of one pulse or chirp */
#define CHL_MAX_LOOPS 1048576
#define CHL_MAX_SPEED_M_PER_S 1e5

/* In the order of the choices of the `waveform` key. */
typedef enum chl_modulation {
    CHL_MODULATION_LFM,
    CHL_MODULATION_FMCW,
    CHL_MODULATION_BARKER,
    CHL_MODULATION_FRANK,
    CHL_MODULATION_P4,
    CHL_MODULATION_MLS,
    CHL_MODULATION_PHASE_CODE,
    CHL_MODULATION_FILE,
    CHL_MODULATION_STEPPED,
} chl_modulation;

/* chl_design_options explains each field. */
typedef struct chl_design {
    /* First, so that chl_radar_options fills it too. For FMCW, carrier_hz is the frequency at the
     * middle sample, prf_hz counts loops, and pulse_s is the sampled part of a ramp. Codes and
     * files have no chirp rate. Steps are taken for a ramp that fills their period. */
    chl_radar radar;
    chl_modulation waveform;
    int64_t code_length; /* of any code, or of a file */
    const char *code_phases_deg, *waveform_file, *waveform_samples;
    double loop_period_s; /* which becomes prf_hz */
    const char *transmitter_masks;
    int64_t receiver_mask;
} chl_design;

/* What chl_radar_options lacks. Its `waveform` has every choice. */
extern const chl_option chl_design_options[];

/* Both tables, NULL-terminated. */
extern const chl_option *const chl_design_tables[];

/* Refuses a key that `waveform` has no use for. */
chl_status chl_design_refuse_strays(const chl_options *options, chl_modulation waveform,
                                    chl_error *error);

/* Takes the keys that the waveform has, and refuses others. `place`, a file or its line, starts
 * the message about missing ones. */
chl_status chl_design_bind(const chl_options *options, const char *place, chl_design *design,
                           chl_error *error);

/* Refuses values that cannot belong together. Call it once `code_length` and `pulse_s` are known.
 */
chl_status chl_design_check(const chl_options *options, const chl_design *design, chl_error *error);

/* The part of that which is about frame_period_s. It depends on the radar's speed. */
chl_status chl_design_check_frames(const chl_options *options, const chl_radar *radar,
                                   chl_error *error);

/* Fills `transmitters_m[transmitters]` and `receivers_m[receivers]`. */
void chl_radar_place_elements(const chl_radar *radar, chl_vector *transmitters_m,
                              chl_vector *receivers_m);

/* Adds the keys that the waveform has to a JSON object, with lists as strings. */
void chl_design_to_json(const chl_design *design, json_t *object);

#endif
