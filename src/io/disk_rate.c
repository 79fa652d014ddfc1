#include "io/disk_rate.h"

#include "core/memory.h"
#include "core/noise.h"
#include "core/report.h"
#include "io/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The kernel splits a block into many requests, which keeps the disk's queue full. */
#define BLOCK_BYTES (32 * CHL_MIB)
#define DIRECT_ALIGNMENT (4 * CHL_KIB)

static chl_status measure(chl_atomic_file *file, const char *block, double duration_s,
                          int64_t max_bytes, double *bytes_per_s, chl_error *error) {
    fcntl(file->descriptor, F_SETFL, O_DIRECT); /* if it is refused, the sync counts the rest */
    const double start_s = chl_now_s();
    int64_t bytes = 0;
    do {
        CHL_TRY(chl_atomic_file_write(file, block, BLOCK_BYTES, error));
        bytes += (int64_t)BLOCK_BYTES;
    } while (bytes + (int64_t)BLOCK_BYTES <= max_bytes && chl_now_s() - start_s < duration_s);
    if (fdatasync(file->descriptor) != 0)
        return chl_fail(error, CHL_FAILED, "%.400s: cannot write: %s", file->path, strerror(errno));
    *bytes_per_s = (double)bytes / (chl_now_s() - start_s);
    return CHL_OK;
}

chl_status chl_disk_rate(const char *folder, double duration_s, int64_t max_bytes,
                         double *bytes_per_s, chl_error *error) {
    char *memory = chl_alloc(BLOCK_BYTES + DIRECT_ALIGNMENT, 1, error);
    if (!memory)
        return CHL_FAILED;
    char *block = memory + (DIRECT_ALIGNMENT - (uintptr_t)memory % DIRECT_ALIGNMENT);
    const chl_array bytes = chl_array_view(block, CHL_U8, 1, BLOCK_BYTES);
    chl_fill_noise(&bytes, 1, 0); /* some disks compress, or pass over zeros */
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/chirpline-disk-rate", folder);
    chl_atomic_file file;
    chl_status status = chl_atomic_file_open(&file, path, error); /* and never committed */
    if (status == CHL_OK)
        status = measure(&file, block, duration_s, max_bytes, bytes_per_s, error);
    chl_atomic_file_close(&file);
    chl_free(memory);
    return status;
}
