/* Where a recorder writes, and what it refuses before it has begun. */
#ifndef CHL_IO_RECORDER_TARGET_H
#define CHL_IO_RECORDER_TARGET_H

#include "io/recorder.h"

typedef struct chl_recorder_names {
    enum { CHL_RECORD_RAW, CHL_RECORD_NPY, CHL_RECORD_SIGMF } format;
    int stem_length;
    char data[PATH_MAX + 16], meta[PATH_MAX + 16];
} chl_recorder_names;

chl_status chl_recorder_find_names(const char *path, bool endless, chl_recorder_names *found,
                                   chl_error *error);

chl_status chl_recorder_check_shape(const char *path, const chl_array *shape, bool real_too,
                                    chl_error *error);

#endif
