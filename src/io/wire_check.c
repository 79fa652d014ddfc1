/* The search changes one thing at a time, since each shows whatever the others are: the lanes, the
 * words' size, their order, the chirps' grouping, and which of I and Q is first. */
#include "io/wire_check.h"

#include "core/numeric.h"
#include "core/text.h"
#include "io/wire_shape.h"

#include <inttypes.h>

#define READ_SAMPLES 32768 /* of all channels, in each reading */
#define BUFFER_BYTES 65536 /* twice a sensor's ADC buffer, which holds a group of chirps */

/* Another grouping is believed if it makes the array this coherent, and that much more so. */
#define COHERENT 0.85
#define COHERENCE_GAIN 0.15

#define WEAK_SNR 30.0

/* Under this, an array that no other form mends is not said to fit either. */
#define INCOHERENT 0.6

enum { LEAST_COLUMNS = 16, LEAST_ROWS = 4, MOST_GROUPED = 64 };

typedef struct search {
    const chl_excerpt *excerpt;
    const chl_radar *radar;
    const chl_form *given;
    int64_t row_words; /* rows times the words of a sample, which is the same for all readings */
    chl_reading best;
    char symptoms[256];
    char caveat[128]; /* starts the sentence that names the likely form */
    bool scrambled;
    bool misshapen; /* the radar has other counts than the data */
} search;

static void note(search *self, const char *symptom) {
    chl_text_append(self->symptoms, sizeof self->symptoms, "%s%s", *self->symptoms ? ", and " : "",
                    symptom);
}

/* `*reading` stays zeroed if the form is impossible, or the excerpt too short for it. */
static chl_status read_as(const search *self, chl_form form, chl_reading *reading,
                          chl_error *error) {
    return chl_reading_try(reading, self->excerpt, form, self->row_words / (form.real ? 1 : 2),
                           error);
}

static void adopt(search *self, chl_reading *reading) {
    chl_reading_close(&self->best);
    self->best = *reading;
    *reading = (chl_reading){0};
}

/* A map is also simpler if a weak echo is scattered until it sinks into the noise. */
static bool only_hides_echoes(const chl_reading *other, const chl_reading *self) {
    return other->peak < self->peak && other->noise > self->noise / 2 &&
           other->peak < WEAK_SNR * other->noise;
}

/* The first form to replace the best must be better beyond doubt. The next need only beat it. */
static chl_status try_form(search *self, chl_form form, bool *changed, chl_error *error) {
    chl_reading reading;
    CHL_TRY(read_as(self, form, &reading, error));
    if (reading.power && !only_hides_echoes(&reading, &self->best) &&
        chl_reading_advantage(&reading, &self->best) > (*changed ? 0.1 : 1)) {
        adopt(self, &reading);
        *changed = true;
    }
    chl_reading_close(&reading);
    return CHL_OK;
}

/* Lanes of zeros, as many as the receivers leave, are a card that stores four. */
static void judge_lanes(search *self, chl_form *form) {
    const unsigned live = chl_excerpt_live_lanes(self->excerpt);
    if (form->extra_words || !live || live == form->lane_mask)
        return;
    if (live != 15 && __builtin_popcount(live) == form->receivers) {
        note(self, "it has dead lanes");
        form->layout = chl_layout_with(
            4, true, chl_form_has_spare_lanes(form) && chl_word_order_of(form->layout).q_first);
        form->lane_mask = live;
    } else if (form->lane_mask && (live & ~form->lane_mask)) {
        note(self, "lanes that should be dead have data");
    }
}

/* Whether all words have at most `bits`, with or without their sign extended. */
static bool words_fit(const chl_excerpt *excerpt, const chl_form *form, int bits, bool extended) {
    const uint16_t *words = (const uint16_t *)excerpt->bytes;
    const uint16_t flip = chl_word_order_of(form->layout).offset ? 0x8000 : 0;
    const uint16_t half = extended ? (uint16_t)(1 << (bits - 1)) : 0;
    unsigned seen = 0;
    for (int64_t i = 0; i < excerpt->size / 2; i++)
        seen |= words[i] ? (uint16_t)((words[i] ^ flip) + half) : 0; /* 0 may be a lost packet */
    return !(seen >> bits);
}

static void judge_wide_words(search *self, chl_form *form) {
    const int bits = form->bits;
    while (form->bits < 16 && !form->extra_words &&
           !words_fit(self->excerpt, form, form->bits, false) &&
           !words_fit(self->excerpt, form, form->bits, true))
        form->bits += 2;
    if (form->bits != bits)
        note(self, "its words have more bits");
}

static chl_status try_fewer_bits(search *self, chl_error *error) {
    chl_form form = self->best.form;
    bool changed = false;
    for (form.bits = 12; form.bits < self->best.form.bits && !form.extra_words; form.bits += 2)
        if (words_fit(self->excerpt, &(chl_form){.layout = CHL_DCA1000_IQ}, form.bits, false))
            CHL_TRY(try_form(self, form, &changed, error));
    if (changed)
        note(self, "its words are never negative, since their sign is not extended");
    return CHL_OK;
}

/* One of each mirrored pair, the commonest first. Real words have no runs. */
static chl_status try_orders(search *self, bool *changed, chl_error *error) {
    static const chl_dca1000_layout layouts[] = {
        CHL_DCA1000_IIQQ,     CHL_DCA1000_LANES4, CHL_DCA1000_OFFSET4, CHL_DCA1000_IQ,
        CHL_DCA1000_IIIIQQQQ, CHL_DCA1000_LANES2, CHL_DCA1000_LANES1};
    enum { REAL_LAYOUTS = 3 };
    const chl_form start = self->best.form;
    const bool q_first = chl_word_order_of(start.layout).q_first;
    for (int pass = 0; pass < (start.extra_words ? 1 : 2); pass++) {
        chl_form form = start;
        form.real = start.real != pass;
        for (size_t i = 0; i < (form.real ? REAL_LAYOUTS : CHL_COUNT(layouts)); i++) {
            const chl_word_order order = chl_word_order_of(layouts[i]);
            form.layout =
                order.offset ? layouts[i] : chl_layout_with(order.run, order.interleaved, q_first);
            if ((pass || form.layout != start.layout) && !(form.gap_words && order.interleaved) &&
                (!form.lane_mask || layouts[i] == CHL_DCA1000_LANES4))
                CHL_TRY(try_form(self, form, changed, error));
        }
    }
    return CHL_OK;
}

static void note_order(search *self, const chl_form *before) {
    const chl_form *after = &self->best.form;
    const bool offset = chl_word_order_of(after->layout).offset;
    if (offset != chl_word_order_of(before->layout).offset)
        note(self, offset ? "its words are unsigned" : "its words are signed");
    else if (after->real != before->real)
        note(self, after->real ? "its samples are real" : "its samples are complex");
    else
        note(self, "its echoes are split over false ranges");
}

static bool is_far_more_coherent(const chl_reading *one, const chl_reading *other,
                                 const chl_radar *radar) {
    const double coherence = chl_reading_coherence(one, radar);
    return coherence > COHERENT && coherence > chl_reading_coherence(other, radar) + COHERENCE_GAIN;
}

/* Lines in the wrong order make false Doppler lines, unless they are only mixed within each loop.
 * Then the maps are alike, and only the array's coherence tells. */
static chl_status try_groups(search *self, bool *lines, bool *incoherent, chl_error *error) {
    const chl_form start = self->best.form;
    if (start.extra_words || start.receivers == 1 || chl_word_order_of(start.layout).interleaved)
        return CHL_OK;
    const int64_t loop = start.channels / start.receivers,
                  chirps = chl_max(start.frame_rows, 1) * loop;
    const int64_t most = chl_clamp(
        BUFFER_BYTES / (start.receivers * start.columns * start.sample_bytes), 8, MOST_GROUPED);
    chl_form form = start;
    for (form.chirps_per_group = 1; form.chirps_per_group <= most; form.chirps_per_group++) {
        if (chirps % form.chirps_per_group || form.chirps_per_group == start.chirps_per_group)
            continue;
        chl_reading reading;
        CHL_TRY(read_as(self, form, &reading, error));
        const bool within_loops =
            loop % form.chirps_per_group == 0 && loop % start.chirps_per_group == 0;
        const double advantage = reading.power && !only_hides_echoes(&reading, &self->best)
                                     ? chl_reading_advantage(&reading, &self->best)
                                     : -1;
        /* Two movers at one range can pass for false lines, but gathering them empties channels. */
        if (advantage > 1 &&
            4 * chl_reading_evenness(&reading) > chl_reading_evenness(&self->best)) {
            *lines = true;
            adopt(self, &reading);
        } else if (advantage > -0.5 &&
                   (*lines ? chl_grouping_is_likelier(&reading, &self->best, self->radar)
                           : within_loops &&
                                 is_far_more_coherent(&reading, &self->best, self->radar))) {
            *incoherent = true;
            adopt(self, &reading);
        }
        chl_reading_close(&reading);
    }
    return CHL_OK;
}

static chl_dca1000_layout mirror_of(chl_dca1000_layout layout) {
    const chl_word_order order = chl_word_order_of(layout);
    return order.offset ? layout : chl_layout_with(order.run, order.interleaved, !order.q_first);
}

/* Whether the echoes lie too far for a scene, without the antennas' coupling to go by. */
static bool lies_too_far(chl_lean lean, chl_backing backing) {
    /* The odds that are enough if all echoes are in the far half, and if nearly all their power is.
     */
    static const double odds[][2] = {[CHL_GUESSED] = {2.5, 30},
                                     [CHL_DISPUTED] = {1, 2.5},
                                     [CHL_STATED] = {6, 100},
                                     [CHL_CONFIRMED] = {INFINITY, INFINITY}};
    return lean.far_share > (backing == CHL_DISPUTED ? 0.5 : 0.9) &&
           lean.log_odds > log(odds[backing][lean.far_share < 1]);
}

static void judge_mirror(search *self, chl_backing backing) {
    const chl_lean lean = chl_reading_lean(&self->best, self->radar);
    /* A lone echo at the far end may be a target at rest, so the others must lean that way too. */
    const bool clear = (lean.coupling > 0 && lean.log_odds > log(20)) ||
                       (self->radar->sampling == CHL_SAMPLING_IMAGE_BAND && lean.far_share > 0.9);
    const bool likely =
        lean.coupling ? lean.coupling > 0 && backing != CHL_CONFIRMED : lies_too_far(lean, backing);
    if (!clear && !likely)
        return;
    self->best.form.layout = mirror_of(self->best.form.layout);
    note(self, clear ? "its range axis is mirrored, as when I and Q are swapped"
                     : "it has echoes at the far end, as when swapped I and Q leave the range axis "
                       "mirrored");
    if (!clear)
        chl_text_append(self->caveat, sizeof self->caveat, "Unless the targets are that far, the");
}

/* With a new order any lean decides, except that four lanes nearly always have I first. */
static void choose_mirror(search *self) {
    chl_form *form = &self->best.form;
    const chl_word_order order = chl_word_order_of(form->layout);
    if (order.offset || form->real)
        return;
    chl_lean lean = chl_reading_lean(&self->best, self->radar);
    bool mirrored = lean.coupling ? lean.coupling > 0 : lean.log_odds > 0;
    if (!lean.coupling && order.interleaved && order.run == 4) {
        if (order.q_first)
            lean = (chl_lean){0, -lean.log_odds, 1 - lean.far_share};
        mirrored = order.q_first != lies_too_far(lean, CHL_STATED);
    }
    if (mirrored)
        form->layout = mirror_of(form->layout);
    if (!lean.coupling)
        chl_text_append(
            self->caveat, sizeof self->caveat,
            "Whether I or Q is first is a guess, so try %s if ranges come out mirrored. The",
            chl_word_order_of(mirror_of(form->layout)).name);
}

static void judge_receivers(search *self) {
    const uint64_t silent = self->best.silent_receivers;
    const int count = __builtin_popcountll(silent);
    if (!count || count == chl_min(self->best.form.receivers, 64))
        return;
    char text[128] = "";
    chl_text_append(text, sizeof text,
                    "%d of the radar's %" PRId64
                    " receivers give only zeros (dead lanes, from receiver %d, counting from 1)",
                    count, self->best.form.receivers, __builtin_ctzll(silent) + 1);
    note(self, text);
}

/* Wrong counts can pass for a wrong layout, so they overrule what the search has found. */
static chl_status judge_shape(search *self, const chl_form *form, chl_error *error) {
    char found[sizeof self->symptoms] = "";
    CHL_TRY(chl_wire_judge_shape(self->excerpt, form, &self->best.form, self->radar, found,
                                 sizeof found, error));
    if ((self->misshapen = *found)) {
        *self->symptoms = 0;
        note(self, found);
    }
    return CHL_OK;
}

static chl_status run_search(search *self, chl_backing backing, chl_error *error) {
    chl_form form = *self->given;
    judge_lanes(self, &form);
    judge_wide_words(self, &form);
    CHL_TRY(chl_form_complete(&form, error));
    const int64_t loops = chl_max(form.frame_rows, 1);
    int64_t rows = chl_min(chl_excerpt_rows(self->excerpt, &form),
                           chl_max(READ_SAMPLES / (form.channels * form.columns), LEAST_ROWS));
    rows = rows > loops ? rows / loops * loops : rows;
    self->row_words = rows * (form.real ? 1 : 2);
    CHL_TRY(read_as(self, form, &self->best, error));
    if (!self->best.power)
        return CHL_OK;
    CHL_TRY(try_fewer_bits(self, error));
    form.bits = self->best.form.bits;
    bool new_order = false, lines = false, incoherent = false;
    CHL_TRY(try_groups(self, &lines, &incoherent, error));
    CHL_TRY(try_orders(self, &new_order, error));
    if (new_order) {
        note_order(self, &form);
        CHL_TRY(try_groups(self, &lines, &incoherent, error));
    } else if (lines || incoherent) {
        note(self, lines
                       ? "the order of its chirps makes false Doppler lines and an incoherent array"
                       : "the order of its chirps makes the array incoherent");
    }
    CHL_TRY(judge_shape(self, &form, error));
    self->scrambled = *self->symptoms;
    if (self->misshapen)
        return CHL_OK;
    if (new_order || form.layout != self->given->layout)
        choose_mirror(self);
    else
        judge_mirror(self, backing);
    judge_receivers(self);
    return CHL_OK;
}

static void name_flags(const chl_form *given, const chl_form *likely, chl_opinion *verdict) {
    const chl_word_order order = chl_word_order_of(likely->layout);
    char *flags = verdict->flags;
    const size_t size = sizeof verdict->flags;
    char rest[sizeof verdict->flags] = "";
    if (likely->chirps_per_group != given->chirps_per_group && !order.interleaved)
        chl_text_append(rest, size, " --chirps-per-group %" PRId64, likely->chirps_per_group);
    if (likely->bits != given->bits)
        chl_text_append(rest, size, " --bits %d", likely->bits);
    if (likely->real != given->real)
        chl_text_append(rest, size, " --sampling %s", likely->real ? "real" : "complex");
    if (likely->lane_mask != given->lane_mask && chl_form_has_spare_lanes(given))
        chl_text_append(rest, size, " --lane-mask %u", likely->lane_mask);
    if (*rest || likely->layout != given->layout)
        chl_text_append(flags, size, "--layout %s%s", order.name, rest);
}

static void accuse(const search *self, chl_opinion *verdict) {
    const chl_form *given = self->given, *likely = &self->best.form;
    char *text = verdict->text;
    const size_t size = sizeof verdict->text;
    verdict->fit = CHL_LAYOUT_CONTRADICTED;
    verdict->scrambled = self->scrambled;
    if (!self->misshapen) {
        verdict->likely = *likely;
        name_flags(given, likely, verdict);
    }
    const char *start = *self->caveat ? self->caveat : "The";
    if (!*verdict->flags)
        chl_text_append(text, size,
                        "the data contradicts the radar: %s. No other layout mends that; was it "
                        "captured with another configuration?",
                        self->symptoms);
    else if (likely->layout == given->layout)
        chl_text_append(text, size,
                        "the data contradicts the settings that it is read with: %s. %s likely "
                        "ones are %s",
                        self->symptoms, start, verdict->flags);
    else
        chl_text_append(text, size,
                        "the data contradicts the layout %s: %s. %s likely layout is %s: give %s",
                        chl_word_order_of(given->layout).name, self->symptoms, start,
                        chl_word_order_of(likely->layout).name, verdict->flags);
}

chl_status chl_wire_check(const chl_excerpt *excerpt, const chl_form *form, const chl_radar *radar,
                          chl_backing backing, chl_opinion *verdict, chl_error *error) {
    search self = {excerpt, radar, .given = form};
    *verdict = (chl_opinion){.grouping = verdict->grouping, .likely = *form};
    const chl_status status =
        form->columns < LEAST_COLUMNS ? CHL_OK : run_search(&self, backing, error);
    if (status == CHL_OK && self.best.power && *self.symptoms)
        accuse(&self, verdict);
    else if (self.best.power && chl_reading_has_echoes(&self.best) &&
             !(chl_reading_coherence(&self.best, radar) < INCOHERENT))
        verdict->fit = CHL_LAYOUT_FITS;
    chl_reading_close(&self.best);
    return status;
}
