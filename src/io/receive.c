#include "io/receive.h"

#include "core/memory.h"
#include "core/numeric.h"
#include "core/report.h"
#include "core/text.h"

#include <stdio.h>
#include <time.h>

#define GPS_TO_POSIX_S (315964800 - 18) /* with the leap seconds up to 2017 */
#define LONGEST_PAUSE_S 60              /* in a capture, if there is no idle timeout */

#define REACH_BYTES (16 << 20)
#define LANE_REACH_BYTES (4 << 20)

#define OPTION(field, kind) CHL_OPTION(chl_receive_config, field, kind)
#define WIRING(field, of_kind)                                                                     \
    .name = #field, .kind = CHL_OPTION_##of_kind,                                                  \
    .offset = offsetof(chl_receive_config, wiring.field)

const chl_option chl_receive_options[] = {
    {OPTION(input, PATH),
     "udp://HOST:PORT or tcp://HOST:PORT to listen on, a capture, a file, a FIFO or -", "ADDRESS",
     .required = true},
    {OPTION(protocol, CHOICE), "what the packets are", .choices = CHL_PROTOCOL_CHOICES,
     .required = true},
    {WIRING(layout, CHOICE),
     "the order of a DCA1000's words; by default a TI configuration's, or iiqq",
     .choices = CHL_DCA1000_LAYOUT_CHOICES},
    {OPTION(format, CHOICE), "the type of raw samples", .choices = CHL_RAW_FORMAT_CHOICES,
     .fallback = "ci16"},
    {OPTION(radar, PATH),
     "a radar file, TI configuration or scene, which cuts the stream into pulses and channels",
     "FILE"},
    {OPTION(samples, INTEGER), "in each pulse, if the radar does not say", "N", .min = 1,
     .max = 1 << 24},
    {OPTION(channels, INTEGER), "without a radar; by default 1, or as many as DIFI shows", "N",
     .min = 1, .max = 4096},
    {OPTION(stream_ids, TEXT),
     "DIFI's stream ID for each channel, such as 0,1 or 0x10; by default the lowest that come",
     "LIST"},
    {WIRING(bits, INTEGER),
     "in each I and Q; by default what a TI configuration or DIFI's context says, or 16", "N",
     .min = CHL_DIFI_MIN_BITS, .max = CHL_DIFI_MAX_BITS},
    {OPTION(sample_rate_hz, REAL), "without a radar, or in place of what DIFI's context says", "Hz",
     .min = 1e-3, .max = 1e12},
    {WIRING(chirps_per_group, INTEGER),
     "chirps that a sensor sends of one receiver before it sends the next; by default a TI "
     "configuration's, or 1",
     "N", .min = 1, .max = 4096},
    {WIRING(lane_mask, INTEGER),
     "for lanes4 with under four receivers, a bit for each lane that has one; by default those "
     "with data",
     "MASK", .min = 1, .max = 15},
    {OPTION(no_layout_check, FLAG), "do not test whether a DCA1000's first frame fits the layout"},
    {OPTION(partial_frames, FLAG),
     "hand on an FMCW frame that the end of a DCA1000's stream cuts short"},
    {OPTION(idle_timeout, REAL), "the silence that ends the stream; 0 waits for ever", "s",
     .fallback = "10", .max = 1e9},
    {OPTION(port, INTEGER), "the UDP port to take from a capture; by default the likeliest", "N",
     .min = 1, .max = UINT16_MAX},
    {OPTION(frame_rows, INTEGER), "pulses in a frame, or samples without a radar", "N", .min = 1,
     .max = 1 << 28},
    {OPTION(reorder_packets, INTEGER), "how many packets may overtake one before it is lost", "N",
     .fallback = "256", .max = 4096},
    {OPTION(reorder_s, REAL), "how long to wait for such a packet", "s", .fallback = "1",
     .max = 1e3},
    {OPTION(max_gap, BYTES), "the longest gap to fill with zeros; a longer one is a restart",
     "SIZE", .fallback = "256M"},
    {OPTION(place_by, CHOICE), "what puts DIFI packets in order",
     .choices = "auto|time|count|arrival", .fallback = "auto"},
    {OPTION(buffer, BYTES), "room for packets that wait to be decoded", "SIZE", .fallback = "128M"},
    {OPTION(flush_s, REAL),
     "hand on a live frame short, if it has not filled this long after its first row", "s",
     .min = 1e-3, .max = 1e6},
    {OPTION(listen_first, FLAG),
     "listen before planning, which also counts the channels of live DIFI"},
    {0},
};

typedef struct receive_plan {
    const chl_receive_config *config;
} receive_plan;

typedef struct receiver {
    const chl_receive_config *config;
    const chl_context *context;
    chl_intake intake;
    chl_reassembler *reassembler;
    chl_sensor *sensor;
    chl_opinion verdict;
    bool counted, previewed, described;
    bool timing;           /* the first data has come */
    double latest_s;       /* the time of the latest, on the feed's clock */
    double elapsed_s;      /* from the first to the latest */
    struct timespec posix; /* when the first came */
} receiver;

static chl_reassembly_limits limits_of(const chl_receive_config *config) {
    const bool datagrams = config->address.transport == CHL_TRANSPORT_UDP;
    return (chl_reassembly_limits){
        config->reorder_packets,
        (size_t)chl_max(REACH_BYTES, config->form.lanes * LANE_REACH_BYTES),
        datagrams ? UINT16_MAX : CHL_MAX_PACKET_BYTES, config->max_gap};
}

static chl_status plan(const void *settings, const chl_port *in, void *made, chl_layout *layout,
                       chl_error *error) {
    (void)in;
    const chl_receive_config *config = settings;
    ((receive_plan *)made)->config = config;
    const chl_array *samples = &config->out.fields[CHL_FIELD_SAMPLES];
    layout->out[0] = config->out;
    layout->packed = config->form.flat;
    layout->live = chl_feed_is_live(&config->address);
    layout->max_marks = CHL_MAX_MARKS;
    const chl_reassembly_limits limits = limits_of(config);
    const int buffers = (config->address.transport == CHL_TRANSPORT_UDP) +
                        (layout->live && config->protocol == CHL_PROTOCOL_DIFI);
    layout->state_bytes = chl_reassembler_bytes(&config->form, &limits) + CHL_FEED_BYTES +
                          (size_t)buffers * config->buffer;
    layout->moved_bytes = 2.0 * samples->rows * (double)chl_array_used_row_bytes(samples);
    return chl_sensor_check(&config->sensor, error);
}

static bool is_stopping(const void *context) {
    return chl_context_stopping(context);
}

static chl_status open_reassembler(receiver *self, const chl_form *form, chl_error *error) {
    const chl_receive_config *config = self->config;
    const chl_reassembly_limits limits = limits_of(config);
    chl_reassembler_close(self->reassembler);
    CHL_TRY(chl_reassembler_open(form, &limits, &self->reassembler, error));
    self->reassembler->streams = config->streams;
    self->reassembler->sequencer.armed = config->sensor.control;
    self->reassembler->whole_frames = chl_receive_is_from_sensor(config) &&
                                      config->out.radar->waveform == CHL_WAVEFORM_FMCW &&
                                      !config->partial_frames;
    return CHL_OK;
}

static chl_status create(const void *planned, chl_context *context, void **state,
                         chl_error *error) {
    const chl_receive_config *config = ((const receive_plan *)planned)->config;
    receiver *self = *state = chl_alloc(1, sizeof *self, error);
    if (!self)
        return CHL_FAILED;
    *self = (receiver){config, context, config->early, .counted = config->counted};
    self->intake.stopping = is_stopping;
    self->intake.asker = context;
    if (!self->intake.feed) {
        CHL_TRY(chl_feed_open(&config->address, config->protocol, config->buffer,
                              &self->intake.feed, error));
        if (chl_feed_is_live(&config->address))
            chl_notice(config->report, "listening on %.400s", config->input);
    }
    if (self->intake.feed->parts.count > 1)
        chl_notice(config->report, "reading %d files from %.400s on as one capture",
                   self->intake.feed->parts.count, config->input);
    self->intake.feed->framing.samples_only = chl_receive_is_from_sensor(config);
    CHL_TRY(open_reassembler(self, &config->form, error));
    const chl_word_order order = chl_word_order_of(config->form.layout);
    const chl_wiring *wiring = &config->wiring;
    return chl_sensor_open(&config->sensor, order.run == 4 || order.offset ? 4 : 2,
                           wiring->sensor.known ? config->form.bits : (int)wiring->bits, context,
                           &self->sensor, error);
}

/* A capture's clock may step back, or far ahead, and a paced run must not wait for that. */
static void note_time(receiver *self, const chl_packet *packet) {
    const double longest_s =
        self->config->idle_timeout ? self->config->idle_timeout : LONGEST_PAUSE_S;
    const bool live = self->intake.feed->live;
    if (self->timing) {
        self->elapsed_s +=
            fmin(fmax(packet->time_s - self->latest_s, 0), live ? INFINITY : longest_s);
    } else if (live) {
        clock_gettime(CLOCK_REALTIME, &self->posix);
    } else if (packet->time_s > 0 && packet->time_s < UINT32_MAX) {
        self->posix.tv_sec = (time_t)packet->time_s;
        self->posix.tv_nsec = lround(fmin(fmod(packet->time_s, 1) * 1e6, 999999)) * 1000;
    }
    /* Reordered packets may keep their times; only a long step back is a new clock. */
    if (!self->timing || packet->time_s > self->latest_s || packet->time_s < self->latest_s - 1)
        self->latest_s = packet->time_s;
    self->timing = true;
}

static chl_status take_packet(receiver *self, chl_error *error) {
    chl_intake *intake = &self->intake;
    chl_sequencer *sequencer = &self->reassembler->sequencer;
    chl_packet packet;
    chl_arrival arrival;
    CHL_TRY(chl_intake_next(intake, &packet, &arrival, error));
    if (arrival == CHL_ENDED) {
        chl_reassembler_end(self->reassembler);
        return CHL_OK;
    }
    if (arrival == CHL_NOT_YET)
        chl_sensor_poll(self->sensor);
    if (intake->feed->live) {
        const double now_s = arrival == CHL_ARRIVED ? packet.time_s : chl_now_s();
        if (intake->feed->udp) /* a pipe loses nothing, however long it takes */
            chl_sequencer_expire(sequencer, now_s, now_s - self->config->reorder_s);
        chl_sequencer_hurry(sequencer, now_s - self->config->reorder_s);
    }
    if (arrival == CHL_ARRIVED &&
        chl_reassembler_offer(self->reassembler, &packet,
                              chl_framing_is_bare(&intake->feed->framing),
                              chl_intake_is_capture(intake) && !intake->port)) {
        intake->heard_s = packet.time_s;
        note_time(self, &packet);
    }
    return CHL_OK;
}

/* DIFI's own time if it has one, or else when the first packet came. */
static struct timespec start_of(const receiver *self) {
    const chl_reassembler *reassembler = self->reassembler;
    const chl_piece *first = &reassembler->sequencer.start;
    if (!first->seconds)
        return self->posix;
    const double rate_hz = reassembler->streams.clock.rate_hz;
    const double nanoseconds = !first->in_samples ? floor((double)first->stamp / 1000)
                               : rate_hz          ? (double)first->stamp / rate_hz * 1e9
                                                  : 0;
    return (struct timespec){first->seconds +
                                 (time_t)(reassembler->epoch == 2 ? GPS_TO_POSIX_S : 0),
                             (long)fmin(nanoseconds, 999999999)};
}

/* Adds what is new, since a context packet may come at any time. */
static chl_status describe(const receiver *self, chl_error *error) {
    const chl_streams *streams = &self->reassembler->streams;
    const struct timespec start = start_of(self);
    char text[64] = "";
    struct tm parts;
    if (start.tv_sec && gmtime_r(&start.tv_sec, &parts)) {
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
        chl_text_append(text, sizeof text, ".%09ldZ", start.tv_nsec);
    }
    const bool flat = self->config->form.flat;
    const int64_t count = self->reassembler->sequencer.start_count;
    json_t *news = json_pack(
        "{s:s,s:s*,s:o*,s:o*,s:o*}", "protocol", chl_protocol_name(self->config->protocol),
        "datetime", *text ? text : NULL, "sample_rate_hz",
        flat && streams->rate_hz ? json_real(streams->rate_hz) : NULL, "frequency_hz",
        flat && streams->frequency_hz ? json_real(streams->frequency_hz) : NULL, "start_byte_count",
        count ? json_integer(count) : NULL);
    const bool failed = json_object_update_missing(self->config->description, news);
    json_decref(news);
    return failed ? chl_fail(error, CHL_FAILED, "out of memory for the stream's description")
                  : CHL_OK;
}

static chl_status take_census(receiver *self, chl_error *error) {
    chl_streams *streams = &self->reassembler->streams;
    self->counted = true;
    CHL_TRY(chl_intake_census(&self->intake, self->config->buffer, streams, error));
    if (*streams->doubts)
        chl_context_warn(self->context, streams->doubts);
    return CHL_OK;
}

static chl_status take_preview(receiver *self, chl_error *error) {
    const chl_form *planned = &self->config->form;
    chl_form form = *planned;
    self->previewed = true;
    CHL_TRY(chl_receive_preview(self->config, &self->intake, self->sensor, self->context, &form,
                                &self->verdict, error));
    return form.header_run || form.lane_mask != planned->lane_mask ||
                   form.chirps_per_group != planned->chirps_per_group
               ? open_reassembler(self, &form, error)
               : CHL_OK;
}

static chl_status explain(receiver *self, chl_error *error) {
    const chl_status status = chl_intake_explain(&self->intake, error);
    const char *fault = chl_sensor_poll(self->sensor);
    if (error && fault)
        chl_text_append(error->message, sizeof error->message, "; %s", fault);
    else if (error && self->intake.feed->udp && !self->intake.packets && !self->sensor &&
             self->config->protocol == CHL_PROTOCOL_DCA1000)
        chl_text_append(error->message, sizeof error->message,
                        "; a DCA1000 sends nothing until it is armed, which --control does");
    chl_receive_explain_empty(self->config, &self->intake, error);
    return status;
}

static chl_status read_frame(void *state, chl_context *context, chl_frame *out, chl_error *error) {
    (void)context;
    receiver *self = state;
    CHL_TRY(chl_sensor_start(self->sensor, error));
    if (!self->counted)
        CHL_TRY(take_census(self, error));
    const bool from_sensor = chl_receive_is_from_sensor(self->config);
    if (from_sensor && !self->previewed)
        CHL_TRY(take_preview(self, error));
    if (!self->reassembler->streams.placing && self->config->protocol == CHL_PROTOCOL_DIFI)
        chl_reassembler_end(self->reassembler); /* the census was stopped before any data */
    const double before_s = self->elapsed_s;
    int64_t rows = 0;
    const bool flushes = self->intake.feed->live && self->config->flush_s > 0;
    double flush_at_s = INFINITY;
    while (chl_reassembler_fill(self->reassembler, out, &rows) == CHL_NEEDS_PACKET) {
        const double now_s = flushes && rows ? chl_now_s() : NAN;
        flush_at_s = fmin(flush_at_s, now_s + self->config->flush_s); /* which skips NAN */
        const chl_reassembler *from = self->reassembler;
        if (now_s >= flush_at_s && !(from->whole_frames && from->rows % from->form.frame_rows))
            chl_set_rows(out->fields, rows);
        else
            CHL_TRY(take_packet(self, error));
    }
    if (!self->reassembler->sequencer.placed && self->intake.ending != CHL_ENDED_BY_STOP)
        return explain(self, error);
    if (from_sensor && out->end)
        CHL_TRY(chl_receive_judge_end(&self->intake, self->reassembler, self->context, error));
    const double step_s = self->config->out.grid.time_step_s;
    const double rate_hz = self->reassembler->streams.rate_hz;
    if (!step_s)
        out->time_s = rate_hz ? out->first_row / rate_hz : before_s;
    if (chl_intake_is_capture(&self->intake) && !self->intake.feed->live)
        out->due_s = self->elapsed_s;
    else if (!step_s)
        out->due_s = rate_hz ? (out->first_row + rows) / rate_hz : self->elapsed_s;
    if (self->intake.feed->live && self->timing)
        out->arrived_s = self->latest_s;
    if (self->described)
        return CHL_OK;
    self->described = true;
    return describe(self, error);
}

static chl_status flush(void *state, chl_error *error) {
    receiver *self = state;
    chl_sensor_stop(self->sensor);
    chl_receive_warn(&self->intake, self->reassembler, self->context);
    return describe(self, error);
}

static void report(void *state, chl_results *results) {
    const receiver *self = state;
    chl_receive_report(&self->intake, self->reassembler, results);
    if (chl_receive_is_from_sensor(self->config))
        chl_receive_report_sensor(&self->intake, self->reassembler, &self->verdict, results);
}

static void destroy(void *state) {
    receiver *self = state;
    chl_sensor_close(self->sensor);
    if (self->intake.feed != self->config->early.feed)
        chl_feed_close(self->intake.feed);
    chl_reassembler_close(self->reassembler);
    chl_free(self);
}

const chl_operator chl_receive_operator = {
    CHL_OPERATOR("receive"),
    .summary = "takes DCA1000, DIFI or raw samples from the network, a pipe or a capture",
    CHL_SOURCE_PORTS,
    .blocking = true,
    .options = chl_receive_options,
    .config_bytes = sizeof(chl_receive_config),
    .plan_bytes = sizeof(receive_plan),
    .plan = plan,
    .cpu = &(const chl_backend){.create = create,
                                .read = read_frame,
                                .flush = flush,
                                .report = report,
                                .destroy = destroy},
};
