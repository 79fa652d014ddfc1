/* Opens the sockets that streams come in by. None of them blocks. */
#ifndef CHL_IO_SOCKET_IN_H
#define CHL_IO_SOCKET_IN_H

#include "io/address.h"

/* Binds a UDP socket, joining its group if it has one, or listens for TCP. Close `*file` even if
 * this fails. */
chl_status chl_socket_bind(const chl_address *address, int *file, chl_error *error);

/* Starts to connect. Returns a socket that becomes readable with data or with the reason for
 * failure, or -1 with errno set. */
int chl_socket_dial(const chl_endpoint *endpoint);

#endif
