/* The UDP side of an outlet. */
#ifndef CHL_IO_OUTLET_UDP_H
#define CHL_IO_OUTLET_UDP_H

#include "io/outlet.h"

chl_status chl_outlet_open_udp(chl_outlet *self, chl_outlet_needs needs, chl_error *error);
chl_status chl_outlet_send_udp(chl_outlet *self, const chl_packet_batch *batch, chl_error *error);

/* Hears whether the last packets were refused. */
void chl_outlet_finish_udp(chl_outlet *self);

#endif
