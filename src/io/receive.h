/* The source that takes samples in: from the network, a pipe or a capture. */
#ifndef CHL_IO_RECEIVE_H
#define CHL_IO_RECEIVE_H

#include "core/operator.h"
#include "core/report.h"
#include "io/intake.h"
#include "io/reassembler.h"
#include "io/sensor.h"
#include "io/wire_check.h"
#include "io/wiring.h"

/* chl_receive_options explains the first part. */
typedef struct chl_receive_config {
    const char *input;
    chl_protocol protocol;
    chl_wiring wiring; /* whose `bits` are DIFI's too */
    chl_raw_format format;
    const char *radar, *stream_ids;
    int64_t channels, samples, frame_rows, port, reorder_packets;
    double idle_timeout, sample_rate_hz, reorder_s, flush_s;
    chl_placing place_by;
    size_t buffer, max_gap;
    bool listen_first, partial_frames, no_layout_check;
    chl_sensor_config sensor;

    /* What the stage works out from those: */
    chl_address address;
    chl_form form;
    chl_streams streams;
    bool counted; /* a census has completed `streams` */
    chl_port out;
    json_t *description; /* the port's, which the source adds to */
    chl_intake early;    /* its feed is NULL, unless listening had to begin before planning */
    chl_report *report;  /* for `create` */
} chl_receive_config;

extern const chl_option chl_receive_options[];
extern const chl_operator chl_receive_operator;

/* For a DCA1000's stream that a radar cuts up: */
static inline bool chl_receive_is_from_sensor(const chl_receive_config *config) {
    return config->protocol == CHL_PROTOCOL_DCA1000 && !config->form.flat;
}

/* Looks at its first bytes, which `intake` then gives again. They settle `form`, which starts as
 * the config's, and `verdict`, of which it warns. */
chl_status chl_receive_preview(const chl_receive_config *config, chl_intake *intake,
                               chl_sensor *sensor, const chl_context *context, chl_form *form,
                               chl_opinion *verdict, chl_error *error);

/* Once it is over, warns if it ended within a frame, and fails if it is of no use. */
chl_status chl_receive_judge_end(const chl_intake *intake, const chl_reassembler *reassembler,
                                 const chl_context *context, chl_error *error);

/* Adds a frame's size to the failure, if a sensor's stream ended without a packet. */
void chl_receive_explain_empty(const chl_receive_config *config, const chl_intake *intake,
                               chl_error *error);

void chl_receive_report_sensor(const chl_intake *intake, const chl_reassembler *reassembler,
                               const chl_opinion *verdict, chl_results *results);

/* Warnings and results for any stream, once it is over. */
void chl_receive_warn(const chl_intake *intake, const chl_reassembler *reassembler,
                      const chl_context *context);
void chl_receive_report(const chl_intake *intake, const chl_reassembler *reassembler,
                        chl_results *results);

#endif
