/* Measures what a disk can take, as the yardstick for recording to it. */
#ifndef CHL_IO_DISK_RATE_H
#define CHL_IO_DISK_RATE_H

#include "core/error.h"

#include <stdint.h>

/* Writes noise in order to a file without a name in `folder`, past the page cache if the file
 * system allows, for about `duration_s` or until it has `max_bytes`. The rate counts the time until
 * all of it is on the disk. */
chl_status chl_disk_rate(const char *folder, double duration_s, int64_t max_bytes,
                         double *bytes_per_s, chl_error *error);

#endif
