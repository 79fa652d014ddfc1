/* The command line of a TI mmWave sensor's firmware, over a serial port. */
#ifndef CHL_IO_SENSOR_SERIAL_H
#define CHL_IO_SENSOR_SERIAL_H

#include "core/error.h"

#include <stdbool.h>
#include <stdint.h>

#define CHL_SERIAL_LINE_BYTES 1024

typedef struct chl_serial {
    int file; /* -1 when closed */
    const char *path;
} chl_serial;

/* The last that applies wins. */
typedef enum chl_opinion {
    CHL_VERDICT_NONE, /* no answer in time */
    CHL_VERDICT_DONE,
    CHL_VERDICT_IGNORED,
    CHL_VERDICT_UNKNOWN, /* the firmware has no such command */
    CHL_VERDICT_REJECTED,
} chl_opinion;

typedef struct chl_serial_reply {
    chl_opinion verdict;
    char words[320]; /* printable, on one line, without the echo, the prompt or "Done" */
} chl_serial_reply;

chl_status chl_serial_check_baud(int64_t baud, chl_error *error);

/* Close `file` even if this fails. */
chl_status chl_serial_open(chl_serial *port, const char *path, int64_t baud, chl_error *error);

/* Sends `line`, which is shorter than CHL_SERIAL_LINE_BYTES, and waits for the reply. */
chl_status chl_serial_ask(chl_serial *port, const char *line, double timeout_s,
                          chl_serial_reply *reply, chl_error *error);

#endif
