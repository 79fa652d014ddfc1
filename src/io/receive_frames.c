/* What the receiving source tells of a sensor's stream, in terms of the radar's frames. */
#include "io/receive.h"

#include "core/numeric.h"
#include "core/text.h"

#include <inttypes.h>

#define APPEND(error, ...) chl_text_append((error)->message, sizeof(error)->message, __VA_ARGS__)

static int64_t frame_bytes_of(const chl_form *form) {
    return chl_max(form->frame_rows, 1) * form->group_units / form->group_rows;
}

static int64_t whole_frames_of(const chl_reassembler *reassembler) {
    return chl_max(reassembler->came_units, 0) / frame_bytes_of(&reassembler->form);
}

static int64_t left_bytes_of(const chl_reassembler *reassembler) {
    return chl_max(reassembler->came_units, 0) % frame_bytes_of(&reassembler->form);
}

static void describe_frame(const chl_form *form, chl_error *message) {
    APPEND(message,
           "a frame of %" PRId64 " bytes (%" PRId64 " loops x %" PRId64 " chirps x %" PRId64
           " %s x %" PRId64 " %s samples%s)",
           frame_bytes_of(form), chl_max(form->frame_rows, 1), form->channels / form->receivers,
           form->lane_mask ? 4 : form->receivers, form->lane_mask ? "lanes" : "receivers",
           form->columns, form->real ? "real" : "complex",
           form->extra_words ? ", with headers" : "");
}

void chl_receive_explain_empty(const chl_receive_config *config, const chl_intake *intake,
                               chl_error *error) {
    if (!error || !chl_receive_is_from_sensor(config) || intake->ending != CHL_ENDED_BY_INPUT ||
        intake->feed->offset)
        return;
    APPEND(error, "; expected at least ");
    describe_frame(&config->form, error);
}

static chl_status refuse_short(const chl_intake *intake, const chl_reassembler *reassembler,
                               chl_error *error) {
    const chl_form *form = &reassembler->form;
    const int64_t came = reassembler->came_units;
    const int64_t loops = came / form->group_units * form->group_rows;
    if (!error)
        return CHL_INVALID;
    chl_error_set(error, "%.400s: expected at least ", intake->feed->address.text);
    describe_frame(form, error);
    APPEND(error, ", found %" PRId64 " bytes", came);
    if (reassembler->sequencer.skipped_units)
        APPEND(error, " after the end of the frame in which the stream was joined");
    else if (loops)
        APPEND(error,
               "; if the sensor ran with fewer loops, --loops %" PRId64 " takes what is there",
               loops);
    return intake->feed->address.transport <= CHL_TRANSPORT_TCP ? CHL_FAILED : CHL_INVALID;
}

chl_status chl_receive_judge_end(const chl_intake *intake, const chl_reassembler *reassembler,
                                 const chl_context *context, chl_error *error) {
    const char *input = intake->feed->address.text;
    const int64_t frames = whole_frames_of(reassembler), left = left_bytes_of(reassembler);
    if (reassembler->results)
        return chl_fail(error, CHL_INVALID,
                        "%.400s: the firmware's own results (a software session) come between the "
                        "frames, which is not supported in packets; end lvdsStreamCfg with 0",
                        input);
    if (reassembler->astray) {
        chl_error said;
        chl_error_set(&said,
                      "%.400s: expected an HSI header after %" PRId64 " bytes, found other data",
                      input, reassembler->came_units);
        if (!reassembler->rows)
            return chl_fail(error, CHL_INVALID, "%s", said.message);
        chl_context_warnf(context, "%s; the frames before that were read", said.message);
        return CHL_OK;
    }
    if (intake->ending == CHL_ENDED_BY_STOP)
        return CHL_OK;
    if (reassembler->whole_frames && !frames)
        return refuse_short(intake, reassembler, error);
    /* Whoever asks for partial frames expects one, but not a partial chirp. */
    const bool expected = !reassembler->whole_frames && left % reassembler->form.group_units == 0;
    if (left && reassembler->form.frame_rows && !expected) {
        chl_error frame = {""};
        describe_frame(&reassembler->form, &frame);
        chl_context_warnf(context,
                          "%.400s is cut short: after %" PRId64 " whole frame%s it has %" PRId64
                          " bytes of %s, which are %s",
                          input, frames, frames == 1 ? "" : "s", left, frame.message,
                          reassembler->whole_frames ? "left out" : "kept");
    }
    return CHL_OK;
}

static void report_grouping(const char *input, const chl_form *form, bool shown,
                            chl_results *results) {
    chl_results_text(results, "chirps_per_group_from", shown ? "data" : "default");
    chl_notice(results->report,
               "%.400s: firmwares differ on this chirp threshold; it was read in groups of %" PRId64
               " chirps, %s",
               input, form->chirps_per_group,
               shown ? "as the data shows"
                     : "since the data favours no other (--chirps-per-group sets one)");
}

void chl_receive_report_sensor(const chl_intake *intake, const chl_reassembler *reassembler,
                               const chl_opinion *verdict, chl_results *results) {
    static const char *const fits[] = {"undecided", "fits", "contradicted"};
    const chl_form *form = &reassembler->form;
    const struct {
        const char *key;
        bool applies;
        int64_t value;
    } figures[] = {
        {"bits", true, form->bits},
        {"chirps_per_group", true, form->chirps_per_group},
        {"lane_mask", form->lane_mask, form->lane_mask},
        {"header_bytes", form->extra_words, 2 * form->extra_words},
        {"files", intake->feed->parts.count, intake->feed->parts.next},
        {"frame_bytes", form->frame_rows, frame_bytes_of(form)},
        {"leftover_bytes", form->frame_rows, left_bytes_of(reassembler)},
    };
    chl_results_text(results, "layout", chl_word_order_of(form->layout).name);
    for (size_t i = 0; i < CHL_COUNT(figures); i++)
        if (figures[i].applies)
            json_object_set_new(results->object, figures[i].key, json_integer(figures[i].value));
    chl_results_text(results, "layout_check", fits[verdict->fit]);
    if (verdict->grouping)
        report_grouping(intake->feed->address.text, form, verdict->grouping == CHL_GROUPING_SHOWN,
                        results);
    if (!*verdict->flags)
        return;
    chl_results_text(results, "likely_layout", chl_word_order_of(verdict->likely.layout).name);
    chl_results_text(results, "likely_flags", verdict->flags);
}
