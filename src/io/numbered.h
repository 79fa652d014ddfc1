/* Files that hold one frame each: finding them in order, and naming them. */
#ifndef CHL_IO_NUMBERED_H
#define CHL_IO_NUMBERED_H

#include "core/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define CHL_MAX_NUMBERED 1000000

typedef struct chl_path {
    char text[PATH_MAX + 256];
} chl_path;

/* All zeros is an empty one. */
typedef struct chl_numbered {
    char folder[PATH_MAX]; /* empty, or with a slash at its end */
    char **names;
    int64_t count;
} chl_numbered;

/* `path` is one file; a folder, whose files with one of the `endings` count; or a pattern with *,
 * ?, [...] or %d in its last part. Numbers in names are ordered by value, and hidden files are left
 * out. There may be none. `endings` ends with NULL. Close the list even if this fails. */
chl_status chl_numbered_find(const char *path, const char *const *endings, chl_numbered *list,
                             chl_error *error);

chl_path chl_numbered_at(const chl_numbered *list, int64_t index);

/* Whether `output`, or any file that chl_numbered_name makes of it, is in the list, even by a link.
 * True as well if there is no memory to find out. */
bool chl_numbered_has(const chl_numbered *list, const char *output);

void chl_numbered_close(chl_numbered *list);

/* The number takes the place of %d or %0Nd in the pattern's last part. Without one, a dash and six
 * digits go before its ending. */
chl_path chl_numbered_name(const char *pattern, int64_t number);

#endif
