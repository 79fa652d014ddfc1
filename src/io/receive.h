/* The source that takes samples in: from the network, a pipe or a capture. */
#ifndef CHL_IO_RECEIVE_H
#define CHL_IO_RECEIVE_H

#include "core/operator.h"
#include "core/report.h"
#include "io/intake.h"
#include "io/reassembler.h"
#include "io/sensor.h"

/* chl_receive_options explains the first part. */
typedef struct chl_receive_config {
    const char *input;
    chl_protocol protocol;
    chl_dca1000_layout layout;
    chl_raw_format format;
    const char *radar, *stream_ids;
    int64_t channels, samples, bits, chirps_per_group, frame_rows, port, reorder_packets;
    double idle_timeout, sample_rate_hz, reorder_s, flush_s;
    chl_placing place_by;
    size_t buffer, max_gap;
    bool listen_first;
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

/* Warnings and results, once the stream is over. */
void chl_receive_warn(const chl_intake *intake, const chl_reassembler *reassembler,
                      const chl_context *context);
void chl_receive_report(const chl_intake *intake, const chl_reassembler *reassembler,
                        chl_results *results);

#endif
