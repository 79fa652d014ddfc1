/* What a sender needs to know of its stream: how fast it is, and what DIFI should say of it. */
#ifndef CHL_JOBS_SEND_SIGNAL_H
#define CHL_JOBS_SEND_SIGNAL_H

#include "core/frame.h"
#include "io/payload.h"

/* The mean time from row to row, pauses between a radar's frames included; 0 if it is not known.
 * `rate_hz`, unless NAN, replaces a flat stream's own. */
double chl_send_row_s(const chl_port *port, double rate_hz);

/* All but the stream ID and the level. A stream without a date starts now. */
chl_difi_signal chl_send_signal(const chl_port *port, double row_s);

/* The power of a sine that fills `bits`, after the samples were multiplied by `scale`; 0 if the
 * stream has no unit. */
double chl_send_full_scale_dbm(const chl_port *port, double scale, int bits);

#endif
