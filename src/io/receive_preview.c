/* What the receiving source learns from the first bytes of a sensor's stream, before it decodes
 * any: whether it has HSI headers, which lanes are in use, and whether the layout fits. */
#include "io/receive.h"

#include "core/memory.h"
#include "core/numeric.h"

#include <inttypes.h>
#include <string.h>

#define MOST_BYTES ((int64_t)512 << 10)
/* The least of a file. Live, no frame waits for the next. */
#define FILE_BYTES ((int64_t)256 << 10)
#define EARLY_BYTES 8192 /* a stream that first shows here has lost or reordered its start */
#define KEPT_BYTES (4 * CHL_MIB) /* with headers, and whatever else came */
#define PAUSE_S 0.1              /* after which what has come must do */

enum { MOST_STRAYS = 64 };

typedef struct preview {
    const chl_receive_config *config;
    const chl_context *context;
    uint8_t *bytes;
    int64_t room;
    chl_excerpt excerpt;
    int strays;
} preview;

static void place(preview *self, const chl_piece *piece, const chl_form *form) {
    chl_excerpt *excerpt = &self->excerpt;
    const int64_t position = (int64_t)piece->stamp;
    if (!excerpt->size && position > EARLY_BYTES)
        excerpt->position = position / 16 * 16; /* so that words stay aligned */
    const int64_t at = position - excerpt->position;
    if (at < 0 || at >= self->room) {
        self->strays++;
        return;
    }
    const int64_t count = chl_min(piece->present, self->room - at);
    if (at > excerpt->size)
        chl_form_silence(form, self->bytes + excerpt->size, excerpt->size, at - excerpt->size);
    memcpy(self->bytes + at, piece->data, (size_t)count);
    excerpt->size = chl_max(excerpt->size, at + count);
}

static chl_status collect(preview *self, chl_intake *intake, chl_sensor *sensor,
                          const chl_form *form, chl_error *error) {
    chl_feed *feed = intake->feed;
    chl_arrival arrival = CHL_NOT_YET;
    while (arrival != CHL_ENDED && self->excerpt.size < self->room && self->strays < MOST_STRAYS &&
           !chl_feed_is_full(feed)) {
        chl_packet packet;
        CHL_TRY(chl_intake_next(intake, &packet, &arrival, error));
        if (arrival == CHL_NOT_YET)
            chl_sensor_poll(sensor);
        if (arrival != CHL_ARRIVED) {
            if (feed->live && self->excerpt.size && chl_now_s() > intake->heard_s + PAUSE_S)
                break;
            continue;
        }
        chl_piece piece = {packet.data, .present = (int64_t)packet.size,
                           .stamp = (uint64_t)self->excerpt.size};
        if (chl_framing_is_bare(&feed->framing) ||
            (chl_piece_of_dca1000(&packet, &piece) && chl_piece_is_plausible(&piece))) {
            intake->heard_s = packet.time_s;
            place(self, &piece, form);
        } else {
            self->strays++;
        }
    }
    return CHL_OK;
}

/* The place of the first header of samples from `at` on, or -1. */
static int64_t find_header(const chl_excerpt *excerpt, int64_t at, chl_hsi *header) {
    for (; at + CHL_HSI_BYTES <= excerpt->size; at += 4)
        if (excerpt->bytes[at + 1] && chl_hsi_load(excerpt->bytes + at, header) &&
            header->content != CHL_TI_NO_ADC)
            return at;
    return -1;
}

/* Other versions of the header have other fields. The way to the next one still gives their size.
 */
static chl_status measure_header(const preview *self, int64_t at, const chl_form *form,
                                 chl_hsi *header, chl_error *error) {
    const chl_wiring *wiring = &self->config->wiring;
    chl_hsi next, usual = chl_wiring_header(wiring, form);
    const int64_t record_words =
        (find_header(&self->excerpt, at + CHL_HSI_ID_BYTES, &next) - at) / 2;
    usual.words = record_words - (usual.record_words - usual.words);
    usual.record_words = record_words;
    usual.run = header->run;
    if (2 * usual.words < CHL_HSI_ID_BYTES || usual.words > 128 ||
        wiring->sensor.content != CHL_TI_ADC)
        return chl_fail(error, CHL_INVALID,
                        "it has an HSI header whose fields are not those of TI's SDK 3, and no "
                        "other follows the radar's samples; capture without headers");
    *header = usual;
    return CHL_OK;
}

static chl_status settle_headers(const preview *self, chl_form *form, chl_error *error) {
    const chl_wiring *wiring = &self->config->wiring;
    chl_hsi header;
    const int64_t at = find_header(&self->excerpt, 0, &header);
    if (at >= 0) {
        if (!header.readable)
            CHL_TRY(measure_header(self, at, form, &header, error));
        return chl_wiring_follow(wiring, &header, form, error);
    }
    if (wiring->sensor.header && self->excerpt.size)
        chl_context_warnf(self->context,
                          "%.400s: the configuration enables LVDS headers (HSI), but the data has "
                          "none, so it is read as samples alone",
                          self->config->input);
    return chl_wiring_check_headless(wiring, error);
}

/* Which lanes a sensor uses is not in all configurations, but the data leaves no doubt. */
static chl_status settle_lanes(const preview *self, chl_form *form, chl_error *error) {
    if (!chl_form_has_spare_lanes(form) || form->header_run || self->config->wiring.lane_mask)
        return CHL_OK;
    const unsigned live = chl_excerpt_live_lanes(&self->excerpt);
    if (live == 15 || __builtin_popcount(live) == form->receivers)
        form->lane_mask = live == 15 ? 0 : live;
    return chl_form_complete(form, error);
}

/* Firmwares differ in what a chirp threshold means, so the data chooses. */
static chl_status settle_group(const preview *self, chl_form *form, chl_opinion *verdict,
                               chl_error *error) {
    const chl_receive_config *config = self->config;
    if (!chl_wiring_leaves_group_open(&config->wiring, form) || !self->excerpt.size)
        return CHL_OK;
    return chl_wire_choose_group(&self->excerpt, config->out.radar,
                                 config->wiring.sensor.other_groups, form, &verdict->grouping,
                                 error);
}

static chl_backing backing_of(const chl_wiring *wiring) {
    const chl_ti_wire *sensor = &wiring->sensor;
    if (!wiring->has_layout)
        return sensor->layout_stated ? CHL_STATED : CHL_GUESSED;
    if (sensor->known && wiring->layout == sensor->layout)
        return CHL_CONFIRMED;
    const chl_word_order ours = chl_word_order_of(wiring->layout);
    const chl_word_order theirs = chl_word_order_of(sensor->layout);
    const bool mirrored = ours.run == theirs.run && ours.interleaved == theirs.interleaved;
    return sensor->layout_stated && mirrored ? CHL_DISPUTED : CHL_STATED;
}

static chl_status check_layout(const preview *self, chl_form *form, chl_opinion *verdict,
                               chl_error *error) {
    const chl_receive_config *config = self->config;
    const chl_backing backing = backing_of(&config->wiring);
    CHL_TRY(chl_wire_check(&self->excerpt, form, config->out.radar, backing, verdict, error));
    /* The header's order was only a hint of the samples', and here the configuration was right. */
    if (verdict->fit == CHL_LAYOUT_CONTRADICTED && form->layout != config->form.layout &&
        verdict->likely.layout == config->form.layout) {
        form->layout = config->form.layout;
        CHL_TRY(chl_form_complete(form, error));
        CHL_TRY(chl_wire_check(&self->excerpt, form, config->out.radar, backing, verdict, error));
    }
    if (verdict->fit == CHL_LAYOUT_CONTRADICTED)
        chl_context_warnf(self->context, "%.400s: %s", config->input, verdict->text);
    chl_context_misread(self->context, verdict->scrambled);
    return CHL_OK;
}

static void warn_of_parts(const chl_feed *feed, const chl_context *context) {
    if (feed->parts.is_later && chl_framing_is_bare(&feed->framing))
        chl_context_warnf(context,
                          "%.400s continues an earlier file, so it need not start with a frame; "
                          "give part 0, which is read with all that follow it",
                          feed->address.text);
    if (feed->parts.has_gap)
        chl_context_warnf(context, "%.400s: part %d is missing, so those after it are left out",
                          feed->address.text, feed->parts.count);
}

static chl_status conclude(const preview *self, chl_form *form, chl_opinion *verdict,
                           chl_error *error) {
    const chl_receive_config *config = self->config;
    CHL_TRY(settle_headers(self, form, error));
    CHL_TRY(settle_lanes(self, form, error));
    if (config->out.radar->waveform != CHL_WAVEFORM_FMCW)
        return CHL_OK;
    CHL_TRY(settle_group(self, form, verdict, error));
    return config->no_layout_check ? CHL_OK : check_layout(self, form, verdict, error);
}

chl_status chl_receive_preview(const chl_receive_config *config, chl_intake *intake,
                               chl_sensor *sensor, const chl_context *context, chl_form *form,
                               chl_opinion *verdict, chl_error *error) {
    const int64_t least = intake->feed->live ? CHL_HSI_BYTES : FILE_BYTES;
    preview self = {config, context, .room = chl_clamp(form->frame_units, least, MOST_BYTES)};
    CHL_TRY(chl_feed_keep(intake->feed, KEPT_BYTES, error));
    if (!(self.excerpt.bytes = self.bytes = chl_alloc((size_t)self.room, 1, error)))
        return CHL_FAILED;
    chl_status status = collect(&self, intake, sensor, form, error);
    chl_intake_rewind(intake);
    warn_of_parts(intake->feed, context);
    if (status == CHL_OK && (status = conclude(&self, form, verdict, error)) != CHL_OK)
        chl_error_prefix(error, "%.400s", config->input);
    chl_free(self.bytes);
    return status;
}
